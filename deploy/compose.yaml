# NATS, PostgreSQL, two workers and an HTTP gateway on one machine. docs/deploying.md has the steps.
# The passwords come from .env, and the accounts and their tokens from config/. Git ignores both.

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-health-timing: &health-timing
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 60s

x-settings: &settings
  NATS_URL: "nats://foliocast:${NATS_PASSWORD:?Set it in .env, to letters and digits}@nats:4222"
  FOLIOCAST_DATABASE_URL: postgresql://foliocast@postgres:5432/foliocast
  PGPASSWORD: "${POSTGRES_PASSWORD:?Set it in .env}"
  FOLIOCAST_CONFIG: /etc/foliocast/accounts.toml

x-foliocast: &foliocast
  <<: *service
  build: {context: .., dockerfile: deploy/Dockerfile, target: foliocast}
  init: true
  read_only: true
  tmpfs: [/tmp]
  volumes:
    # The whole folder: a file that is mounted alone keeps its old content when an editor replaces it.
    - {type: bind, source: ./config, target: /etc/foliocast, read_only: true}
    # For what foliocast must write, which is a Schwab token file.
    - {type: volume, source: foliocast, target: /var/lib/foliocast}
  depends_on:
    nats: {condition: service_healthy}
    postgres: {condition: service_healthy}
  healthcheck:
    <<: *health-timing
    test:
      - CMD
      - python
      - -c
      - |
        import http.client, sys
        connection = http.client.HTTPConnection("127.0.0.1:9464", timeout=4)
        connection.request("GET", "/readyz")
        sys.exit(connection.getresponse().status != 200)

services:
  nats:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile, target: nats}
    command: [--config, /etc/nats/foliocast.conf]
    read_only: true
    environment:
      # Without quotes, nats-server would take a password that begins with a digit for a number.
      QUOTED_PASSWORD: '"${NATS_PASSWORD:?Set it in .env, to letters and digits}"'
    volumes:
      - {type: volume, source: nats, target: /var/lib/nats}
    healthcheck:
      <<: *health-timing
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8222/healthz"]

  postgres:
    <<: *service
    image: postgres:15
    user: postgres
    environment:
      POSTGRES_USER: foliocast
      POSTGRES_DB: foliocast
      POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?Set it in .env}"
    volumes:
      - {type: volume, source: postgres, target: /var/lib/postgresql/data}
    healthcheck:
      <<: *health-timing
      # Over TCP, because the image first sets the database up with a server that has only a Unix socket.
      test: [CMD, pg_isready, --quiet, --username, foliocast, --host, 127.0.0.1, --port, "5432"]

  worker:
    <<: *foliocast
    command: [worker, --metrics, "0.0.0.0:9464"]
    deploy: {replicas: 2}
    environment:
      <<: *settings
      FOLIOCAST_NOTIFY: ${FOLIOCAST_NOTIFY:-}

  gateway:
    <<: *foliocast
    command: [gateway, --http, "0.0.0.0:8800", --metrics, "0.0.0.0:9464"]
    # Plain HTTP, so only for this machine, and for a proxy on it that adds TLS.
    ports: ["127.0.0.1:8800:8800"]
    environment:
      <<: *settings
      FOLIOCAST_ALLOWED_HOSTS: ${FOLIOCAST_ALLOWED_HOSTS:-}
      FOLIOCAST_OAUTH_ISSUER: ${FOLIOCAST_OAUTH_ISSUER:-}
      FOLIOCAST_PUBLIC_URL: ${FOLIOCAST_PUBLIC_URL:-}

volumes:
  foliocast: {}
  nats: {}
  postgres: {}
