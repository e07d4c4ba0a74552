"""The registry is the one place that knows which brokers there are."""

import re
import subprocess
import sys
import time
import tomllib
from dataclasses import dataclass, replace
from typing import NamedTuple

import pytest

from backends.broker import Broker, Finding, Login, required
from backends.registry import BROKERS
from foliocast.bootstrap import wiring
from foliocast.commands.doctor import examine
from foliocast.commands.login import log_in
from foliocast.settings import read_settings, throwaway_settings
from schemas.errors import CommandFailed, Misconfigured
from tests.harness.processes import ROOT

PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["root_packages"]
LOGIN_HELP = [
    "SCHWAB_CALLBACK_URL=https://127.0.0.1:8182 foliocast login schwab",
    "Log in to Schwab in a browser, and write SCHWAB_TOKEN_FILE.",
]


@pytest.mark.parametrize("name", BROKERS)
def test_a_broker_is_named_only_in_its_package_the_registry_and_help_text(name):
    mentions = []
    for package in PACKAGES:
        for path in (ROOT / package).rglob("*.py"):
            if path.is_relative_to(ROOT / "backends" / name) or path == ROOT / "backends" / "registry.py":
                continue
            for line in path.read_text().splitlines():
                is_help = path.parent.name == "cli" and any(text in line for text in LOGIN_HELP)
                if name in line.lower() and not is_help:
                    mentions.append(f"{path.relative_to(ROOT)}: {line.strip()}")
    assert mentions == []


def test_what_a_gateway_loads_before_its_handshake_includes_no_client_library():
    script = (
        "import sys, foliocast.cli, foliocast.commands.gateway, foliocast.settings;"
        "import foliocast.bootstrap.stdio_outline, mcp_gateway.server, mcp_gateway.stdio;"
        "foliocast.settings.read_settings({'FOLIOCAST_BACKEND': 'schwab', 'SCHWAB_CLIENT_ID': 'k',"
        " 'SCHWAB_CLIENT_SECRET': 's', 'SCHWAB_TOKEN_FILE': '/f'});"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "backends.registry" in loaded
    assert set(loaded) & {"nats", "aiohttp", "httpx", "authlib", "websockets"} == set()


@dataclass(frozen=True, kw_only=True)
class AcmeLogin(Login):
    key: str
    url: str | None


class AcmeBackend(NamedTuple):
    login: AcmeLogin


class AcmeFeed(NamedTuple):
    login: AcmeLogin
    limit: int


def read_acme_login(variables, url):
    return AcmeLogin(key=required(variables.secret, "ACME_KEY", to_use="Acme"), url=url)


ACME = Broker(
    name="acme",
    rate_limit=50,
    login_type=AcmeLogin,
    read_login=read_acme_login,
    flags=("ACME_FAST",),
    backend=lambda login, pool, clock: AcmeBackend(login),
    price_feed=lambda login, pool, clock, limit: AcmeFeed(login, limit),
    check_logins=lambda logins, clock: [Finding("warn", "acme", f"The key is {login.key}.") for login in logins],
    log_in=lambda login: print(f"Logged in with {login.key}."),
)


@pytest.fixture
def acme(monkeypatch):
    """Registers a made-up broker, and changes nothing else."""
    monkeypatch.setitem(BROKERS, "acme", ACME)


def test_a_new_broker_can_be_the_backend(acme):
    [account] = read_settings({"FOLIOCAST_BACKEND": "acme", "ACME_KEY": "k"}).accounts
    assert not account.speaks_platform_api
    assert account.rate_limit == 50
    assert wiring.backend(account, pool=None) == AcmeBackend(AcmeLogin(key="k", url=None))


def test_a_new_broker_can_be_in_the_accounts_file(acme, tmp_path):
    path = tmp_path / "accounts.toml"
    path.write_text('[[account]]\nbackend = "acme"\nurl = "http://a"\nvariables = { ACME_KEY = "OTHER_KEY" }')
    [account] = read_settings({"FOLIOCAST_CONFIG": str(path), "OTHER_KEY": "other"}).accounts
    assert account.login == AcmeLogin(key="other", url="http://a")


def test_a_new_broker_can_give_the_prices_within_four_fifths_of_its_limit(acme):
    settings = read_settings({"FOLIOCAST_PRICES": "acme", "ACME_KEY": "k"})
    feed = wiring.price_feed(settings.price_login(), pool=None, clock=time.time)
    assert feed.login.key == "k"
    assert feed.limit == 40


def test_a_broker_without_a_price_feed_is_not_offered_for_prices(monkeypatch):
    monkeypatch.setitem(BROKERS, "acme", replace(ACME, price_feed=None))
    with pytest.raises(Misconfigured, match="FOLIOCAST_PRICES must be simulated or alpaca or schwab"):
        read_settings({"FOLIOCAST_PRICES": "acme"})


@pytest.mark.parametrize(
    ("environ", "message"),
    [
        ({"FOLIOCAST_BACKEND": "acme"}, "ACME_KEY must be set to use Acme."),
        ({"ACME_FAST": "maybe"}, "ACME_FAST must be 1 or 0"),
        ({"FOLIOCAST_BACKEND": "other"}, " or acme or file, not 'other'."),
    ],
)
def test_a_new_broker_s_settings_are_checked(acme, environ, message):
    with pytest.raises(Misconfigured, match=re.escape(message)):
        read_settings(environ)


def test_a_throwaway_stack_gets_none_of_a_new_broker_s_variables(acme, tmp_path):
    assert "ACME_KEY" not in throwaway_settings({"ACME_KEY": "k"}, str(tmp_path)).environ


def test_a_new_broker_has_its_own_login(acme, capsys):
    log_in(read_settings({"ACME_KEY": "k"}), "acme")
    assert capsys.readouterr().out == "Logged in with k.\n"


async def test_doctor_runs_a_new_broker_s_checks(acme, tmp_path, monkeypatch, capsys):
    def not_installed(settings):
        raise CommandFailed("Doctor stops here, before it starts a stack.")

    monkeypatch.setattr("foliocast.stack.nats_server.find", not_installed)
    with pytest.raises(CommandFailed):
        await examine(read_settings({"FOLIOCAST_BACKEND": "acme", "ACME_KEY": "k", "FOLIOCAST_HOME": str(tmp_path)}))
    assert re.search("warn +acme +The key is k", capsys.readouterr().out)
