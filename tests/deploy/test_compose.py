"""deploy/compose.yaml as docker-compose reads it, after the steps of docs/deploying.md."""

import contextlib
import os
import re
import shutil
import subprocess
import tomllib

import psycopg
import pytest
import yaml

from tests.deploy.compose_processes import Network, image_steps
from tests.harness.agent import held, http_agent
from tests.harness.platform import TOKEN
from tests.harness.postgres_programs import find_programs
from tests.harness.processes import ROOT
from tests.harness.waiting import until

OAUTH = {"FOLIOCAST_OAUTH_ISSUER": "https://login.example.com", "FOLIOCAST_PUBLIC_URL": "https://mcp.example.com"}


@pytest.fixture
def deploy(tmp_path):
    """A copy of deploy/, set up as the manual says."""
    for program in "docker-compose", "openssl":
        if not shutil.which(program):
            pytest.skip(f"{program} is missing")
    own_files = shutil.ignore_patterns(".env", "config", "compose.override.yaml")
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy", ignore=own_files)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    block = re.search(r"```sh\n(.*?)```", (ROOT / "docs" / "deploying.md").read_text(), re.S)[1]
    steps = block[: block.index("docker compose")]
    subprocess.run(["sh", "-e", "-c", steps], cwd=tmp_path, check=True)
    return tmp_path / "deploy"


def compose_config(deploy, **variables):
    environ = {"PATH": os.environ["PATH"], "HOME": str(deploy), **variables}
    return subprocess.run(["docker-compose", "config"], cwd=deploy, env=environ, capture_output=True, text=True)


def services_of(deploy, **variables):
    result = compose_config(deploy, **variables)
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)["services"]


def test_no_service_is_root_each_is_restarted_and_only_the_gateway_is_published(deploy):
    services = services_of(deploy)
    for name, service in services.items():
        user = service.get("user") or dict(image_steps(service["build"]["target"]))["USER"]
        assert user.split(":")[0] not in ("root", "0"), name
        assert service["restart"] == "unless-stopped", name
    assert [name for name, service in services.items() if "ports" in service] == ["gateway"]
    assert "127.0.0.1" in str(services["gateway"]["ports"])


@pytest.mark.parametrize("password", ["NATS_PASSWORD", "POSTGRES_PASSWORD"])
def test_no_password_has_a_default(deploy, password):
    env_file = deploy / ".env"
    env_file.write_text(re.sub(f"{password}=.*\n", "", env_file.read_text()))
    result = compose_config(deploy)
    assert result.returncode != 0
    assert password in result.stderr


def test_the_oauth_settings_reach_the_gateway(deploy):
    with (deploy / ".env").open("a") as env_file:
        env_file.writelines(f"{name}={value}\n" for name, value in OAUTH.items())
    assert OAUTH.items() <= services_of(deploy)["gateway"]["environment"].items()


def test_the_build_s_context_has_what_the_images_need_and_no_secret():
    patterns = re.findall(r"^[^#\n].*", (ROOT / ".dockerignore").read_text(), re.M)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    files = ["pyproject.toml", "constraints.txt", "README.md", "LICENSE", "deploy/nats.conf"]
    assert patterns[0] == "*"
    assert {pattern[1:] for pattern in patterns if pattern.startswith("!")} == {*packages, *files}


def test_git_ignores_the_files_that_hold_secrets():
    if not (ROOT / ".git").exists():
        pytest.skip("this is no clone")
    paths = ["deploy/.env", "deploy/config/example.token", "deploy/compose.override.yaml"]
    ignored = subprocess.run(["git", "check-ignore", *paths], cwd=ROOT, capture_output=True, text=True)
    assert ignored.stdout.split() == paths


@pytest.mark.nats
async def test_as_plain_processes_the_services_become_healthy_and_answer_a_client(deploy, postgres, platform, tmp_path):
    for program in "wget", find_programs() / "pg_isready":
        if not shutil.which(program):
            pytest.skip(f"{program} is missing")
    # Unless it is quoted, nats-server reads such a password as a number.
    services = services_of(deploy, NATS_PASSWORD="1234", POSTGRES_PASSWORD=postgres.password)
    # PostgreSQL's image makes this user and this database by itself.
    settings = services["postgres"]["environment"]
    postgres.execute(f"CREATE DATABASE {settings['POSTGRES_DB']} OWNER {settings['POSTGRES_USER']}")
    network = Network(services, tmp_path / "containers", postgres.port)
    [database] = network.containers("postgres")
    [nats] = network.containers("nats")
    [gateway] = network.containers("gateway")
    workers = network.containers("worker")
    assert len(workers) == 2
    url = f"http://{network.address('gateway', 8800)}/mcp"
    config = deploy / "config"

    with contextlib.ExitStack() as running:
        assert await database.is_healthy()
        for group in [nats], [*workers, gateway]:
            for container in group:
                assert not await container.is_healthy()
                container.start()
                running.callback(container.process.kill)
            for container in group:
                await container.until_healthy()

        async with http_agent(url, (config / "example.token").read_text().strip()) as agent:
            assert held(await until(lambda: agent.reads_from("snapshot")), "VTI") == 40

        (config / "added.token").write_text(TOKEN)
        with (config / "accounts.toml").open("a") as accounts:
            accounts.write(f'[[account]]\nurl = "{platform.url}"\ntoken_file = "added.token"\n')
        await until(lambda: all("Accounts: 2." in container.process.log for container in [*workers, gateway]))
        async with http_agent(url, TOKEN) as agent:
            await agent.trade(quantity=3)  # with a database, no order is sent unless it is recorded there
            assert held(await until(lambda: agent.reads_from("snapshot"))) == 3
        with psycopg.connect(postgres.url_of(settings["POSTGRES_DB"])) as connection:
            assert connection.execute("SELECT 1 FROM pg_tables WHERE tablename LIKE 'foliocast%'").fetchall()

        nats.process.kill()

        async def is_unhealthy():
            return not await workers[0].is_healthy()

        await until(is_unhealthy)
        await postgres.stop()
        assert not await database.is_healthy()
