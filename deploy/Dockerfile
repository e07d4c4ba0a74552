# From the root of the clone: docker build --file deploy/Dockerfile --tag foliocast .

# NATS's own image runs as root. A new volume takes its owner from the image's folder, so that is made here.
FROM nats:2.10.27-alpine AS nats
RUN mkdir /var/lib/nats && chown 10001:10001 /var/lib/nats
COPY deploy/nats.conf /etc/nats/foliocast.conf
RUN chmod 644 /etc/nats/foliocast.conf
USER 10001:10001
ENTRYPOINT ["nats-server"]

FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/foliocast \
 && /opt/foliocast/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres]'

# It has no nats-server for an embedded stack, so it needs NATS_URL.
FROM python:3.11-slim AS foliocast
RUN groupadd --gid 10001 foliocast \
 && useradd --uid 10001 --gid 10001 --home-dir /var/lib/foliocast --create-home foliocast
COPY --from=build /opt/foliocast /opt/foliocast
ENV PATH=/opt/foliocast/bin:$PATH
ENV FOLIOCAST_HOME=/var/lib/foliocast
WORKDIR /var/lib/foliocast
USER 10001:10001
ENTRYPOINT ["foliocast"]
CMD ["--help"]
