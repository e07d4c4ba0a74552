"""OAuth at a real HTTP gateway, with a real provider. Both are slow to start, so a test checks several facts."""

import asyncio
import hmac
import json
import logging
import time

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwt.utils import base64url_encode

from database.access import Database
from foliocast.settings.database_url import sqlite_url
from mcp_gateway.server import MAX_REQUEST_BYTES
from mcp_gateway.tools import TOOLS
from portfolio.orders.oversight import Oversight
from tests.harness.agent import held, http_agent
from tests.harness.http_gateway import http_gateway_here
from tests.harness.oauth import READ, TRADE, Provider, SigningKey, User
from tests.harness.platform import TOKEN
from tests.harness.processes import free_port
from tests.harness.waiting import until

ACCOUNTS = """
[[account]]
name = "ira"
url = "{url}"
token_env = "IRA_TOKEN"
subjects = ["alice"]

[[account]]
name = "play"
url = "{url}"
token_env = "PLAY_TOKEN"

[[group]]
name = "home"
accounts = ["ira", "play"]
subjects = ["bob"]
"""
OWN_TOKENS = {"ira-token", "play-token"}
CHANGING = [name for name, tool in TOOLS.items() if not tool.read_only]


@pytest.fixture
def provider(tmp_path):
    yield (provider := Provider(tmp_path, f"http://127.0.0.1:{free_port()}/mcp"))
    provider.kill()


@pytest.fixture
async def url(rig, provider, caplog):
    """Of the gateway. The provider is not started yet."""
    for name in "ira", "play":
        rig.platform.open_account(f"id-{name}", f"{name}-token")
    (rig.folder / "accounts.toml").write_text(ACCOUNTS.format(url=rig.platform.url))
    rig.variables |= {
        "FOLIOCAST_CONFIG": rig.folder / "accounts.toml",
        "FOLIOCAST_DATABASE_URL": sqlite_url(rig.folder / "foliocast.db"),
        "FOLIOCAST_OAUTH_ISSUER": provider.issuer,
        "FOLIOCAST_PUBLIC_URL": provider.resource.removesuffix("/mcp"),
        "IRA_TOKEN": "ira-token",
        "PLAY_TOKEN": "play-token",
    }
    caplog.set_level(logging.INFO, "mcp_gateway")
    await rig.worker()
    yield await http_gateway_here(rig, httpx.URL(provider.resource).port)
    records = caplog.get_records("call")
    assert [record for record in records if record.exc_info or "eyJ" in record.getMessage()] == []


@pytest.fixture
async def http():
    headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
    async with httpx.AsyncClient(headers=headers, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture
def post(http, url):
    async def post(token, tool="portfolio_status", content=None):
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}}
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return await http.post(url, content=content or json.dumps(call), headers=headers)

    return post


def challenge(url, error=None):
    metadata = url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp")
    fields = f'resource_metadata="{metadata}", scope="{READ} {TRADE}"'
    return f'Bearer error="{error}", {fields}' if error else f"Bearer {fields}"


def tokens_seen(rig):
    return {request.token for request in rig.platform.requests}


def by_hand(header, claims, sign):
    """For what PyJWT declines to make. `header` is JSON text."""
    signed = base64url_encode(header.encode()) + b"." + base64url_encode(json.dumps(claims).encode())
    return (signed + b"." + base64url_encode(sign(signed))).decode()


async def test_the_official_client_signs_in_from_discovery_on_and_trades(rig, provider, url):
    await provider.up()
    alice, bob = User("alice"), User("bob")
    async with alice.agent(url) as agent:
        await agent.trade(quantity=2)
        status = await agent.status()
        assert (status["account"]["account_id"], held(status)) == ("id-ira", 2)
        assert (await agent.error(account="play"))["code"] == "invalid_request"
    async with bob.agent(url) as agent:
        await agent.trade(symbol="KO", account="play")
        assert {row["symbol"] for row in (await agent.status())["stock_positions"]} == {"SPY", "KO"}

    assert (alice.sign_ins, bob.sign_ins) == (1, 1)
    assert provider.key_requests == 1
    assert tokens_seen(rig) == OWN_TOKENS
    database = Database(rig.variables["FOLIOCAST_DATABASE_URL"])
    rig.stack.push_async_callback(database.close)
    lines = [line async for line in Oversight(database, "a test", time.time).audit_lines() if line.trade_id]
    assert {(line.account_id, line.by.partition(" over HTTP ")[2]) for line in lines} == {
        ("id-ira", "as alice"),
        ("id-play", "as bob, in the group home"),
    }
    assert alice.tokens.access_token not in repr(lines)

    # Both kinds of released token: one that the settings name, and one that only the platform knows.
    async with http_agent(url, "ira-token") as agent:
        assert held(await agent.status()) == 2
    async with http_agent(url, TOKEN) as agent:
        assert (await agent.status())["account"]["account_id"] == "paper-001"


async def test_each_wrong_token_is_refused_with_its_reason_and_reaches_no_backend(rig, provider, url, http, post):
    await provider.up()
    nobody = await post(None)
    assert (nobody.status_code, nobody.headers["www-authenticate"]) == (401, challenge(url))
    metadata = (await http.get(url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp"))).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (url, [provider.issuer])

    claims = provider.claims()
    public_key = provider.key.private.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    hs256 = by_hand('{"alg":"HS256","kid":"first"}', claims, lambda text: hmac.digest(public_key, text, "sha256"))
    head, _, signature = provider.token().split(".")
    for token, reason in [
        (provider.token(aud="https://other.example/mcp"), "another audience"),
        (provider.token(aud=f"{url}/more"), "another audience"),
        (provider.token(iss="https://other.example"), "another issuer"),
        (provider.token(iss=provider.issuer[:-1]), "another issuer"),
        (provider.token(exp=int(time.time()) - 5), "expired"),
        (provider.token(nbf=int(time.time()) + 600), "not valid yet"),
        *((provider.token(**{name: None}), "lacks one of") for name in ("iss", "aud", "sub", "exp")),
        (provider.token(sub=["alice"]), "cannot be read"),
        (provider.token(exp="soon"), "cannot be read"),
        (provider.token(exp=float("inf")), "cannot be read"),
        (jwt.encode(claims, None, "none"), "public key's algorithm"),
        (hs256, "public key's algorithm"),
        (by_hand('{\n  "alg": "none"\n}', claims, lambda text: b""), "public key's algorithm"),
        (by_hand('{"alg":["RS256"]}', claims, lambda text: b"x"), "public key's algorithm"),
        (SigningKey("first").sign(claims), "No key of the provider"),
        (f"{head}.{provider.token(sub='bob').split('.')[1]}.{signature}", "No key of the provider"),
        (f"{provider.token()}==.more.parts", "no signed JWT"),
        ("eyJ.a.b", "no signed JWT"),
    ]:
        answer = await post(token)
        assert answer.status_code == 401, (reason, answer.text)
        assert reason in answer.json()["error"]["message"]
        assert answer.headers["www-authenticate"] == challenge(url, "invalid_token")

    stranger = await post(provider.token(sub="mallory\n"))
    assert stranger.status_code == 403
    assert "No account here has mallory\\n among" in stranger.json()["error"]["message"]
    assert "www-authenticate" not in stranger.headers  # signing in again would not help

    for changes in {}, {"aud": [url, "other"]}, {"aud": url.removesuffix("/mcp")}, {"scope": None, "scp": [READ]}:
        assert (await post(provider.token(**changes))).json()["result"]["isError"] is False
    assert tokens_seen(rig) == OWN_TOKENS


async def test_a_missing_scope_gets_403_and_the_client_then_asks_for_it(rig, provider, url, post):
    await provider.up()
    reader = provider.token(scope=READ)
    lacking = [(provider.token(scope=scope), "portfolio_status") for scope in (None, "openid", TRADE, f"{READ}s")]
    for token, tool in lacking + [(reader, tool) for tool in CHANGING]:
        answer = await post(token, tool)
        assert (answer.status_code, answer.headers["www-authenticate"]) == (403, challenge(url, "insufficient_scope"))
    for body, status in (b"{", 400), (b"[" * 100_000, 400), (b'"\xff"', 400), (b" " * (MAX_REQUEST_BYTES + 1), 413):
        assert (await post(reader, content=body)).status_code == status
    assert {request.method for request in rig.platform.requests} == {"GET"}

    alice = User("alice", scope=READ)
    async with alice.agent(url) as agent:
        assert {tool.name for tool in (await agent.client.list_tools()).tools} == TOOLS.keys() - CHANGING
        assert held(await agent.status()) == 0
        assert alice.sign_ins == 1
        await agent.trade()
        assert alice.sign_ins == 2
        assert held(await agent.status()) == 1


async def test_without_the_provider_access_ends_with_the_token_or_the_subject(rig, provider, url, post):
    unchecked = await post(provider.token())
    assert (unchecked.status_code, unchecked.headers["retry-after"]) == (503, "5")
    assert (await post("ira-token")).json()["result"]["isError"] is False

    await provider.up()
    assert (await post(provider.token())).status_code == 200
    provider.kill()
    assert (await post(provider.token(sub="bob"))).status_code == 200
    (rig.folder / "accounts.toml").write_text(ACCOUNTS.format(url=rig.platform.url).replace("bob", "carol"))
    expires_at = int(time.time()) + 2
    async with (
        http_agent(url, provider.token(exp=expires_at)) as agent,
        agent.client.listen(resource_subscriptions=["portfolio://status"]) as changes,
        asyncio.timeout(20),
    ):
        async for _ in changes:
            pass
    assert time.time() > expires_at

    async def bob_is_refused():
        return (await post(provider.token(sub="bob"))).status_code == 403

    await until(bob_is_refused)
    assert tokens_seen(rig) == OWN_TOKENS
