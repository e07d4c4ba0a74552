"""Finding, keeping and renewing a provider's keys. The provider is a stand-in, so that it can misbehave."""

import asyncio
import contextlib

import pytest
from starlette.responses import JSONResponse

from foliocast.process import serving
from mcp_gateway import issuer_keys
from mcp_gateway.issuer_keys import ASK_AGAIN_AFTER, RENEW_AFTER, TRUST_FOR, IssuerKeys
from portfolio.deadline import Deadline
from schemas.errors import Failure
from tests.harness.oauth import SigningKey
from tests.harness.processes import free_port
from tests.harness.waiting import until

METADATA = "/.well-known/openid-configuration"
PUBLIC_KEY = SigningKey("any").jwk()


class Issuer:
    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.pages = {METADATA: {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}}
        self.key_requests = 0
        self.answering = asyncio.Event()
        self.answering.set()
        self.publish("old")

    def publish(self, *key_ids):
        self.pages["/keys"] = {"keys": [PUBLIC_KEY | {"kid": key_id} for key_id in key_ids]}

    async def __call__(self, scope, receive, send):
        page = self.pages.get(scope["path"])
        if scope["path"] == "/keys":
            self.key_requests += 1
            await self.answering.wait()
        await JSONResponse(page, 404 if page is None else 200)(scope, receive, send)


@pytest.fixture
async def issuer():
    issuer = Issuer()
    async with serving.serving(issuer, serving.listen("127.0.0.1", issuer.port)):
        yield issuer
        issuer.answering.set()


@pytest.fixture
async def keys(issuer, pool, clock):
    with contextlib.closing(IssuerKeys(issuer.url, pool, clock)) as keys:
        yield keys


async def found(keys, key_id, seconds=20):
    return [key.key_id for key in await keys.find(key_id, "RS256", Deadline.after(seconds))]


async def assert_cannot_tell(keys, key_id, seconds=20):
    with pytest.raises(Failure) as raised:
        await found(keys, key_id, seconds)
    assert raised.value.code == "backend_unavailable"


async def test_keys_are_fetched_once_for_many_tokens(issuer, keys, clock):
    assert await asyncio.gather(*(found(keys, "old") for _ in range(20))) == [["old"]] * 20
    clock.now += RENEW_AFTER - 1
    assert await found(keys, "old") == ["old"]
    assert issuer.key_requests == 1


async def test_a_new_key_passes_at_its_first_use(issuer, keys, clock):
    await found(keys, "old")
    issuer.publish("new", "old")
    clock.now += ASK_AGAIN_AFTER
    assert await found(keys, "new") == ["new"]
    assert await found(keys, None) == ["new", "old"]


async def test_a_key_that_is_added_during_a_fetch_passes(issuer, keys, clock):
    issuer.answering.clear()
    first = asyncio.create_task(found(keys, "old"))
    await until(lambda: issuer.key_requests)
    issuer.publish("new", "old")
    clock.now += ASK_AGAIN_AFTER
    issuer.answering.set()
    assert await found(keys, "new") == ["new"]
    assert await first == ["old"]


async def test_a_withdrawn_key_does_not_pass_once_more_at_an_idle_gateway(issuer, keys, clock):
    await found(keys, "old")
    issuer.publish("new")
    clock.now += RENEW_AFTER
    assert await found(keys, "old") == []


async def test_unknown_keys_share_one_fetch_which_waits_its_turn(issuer, keys, clock):
    await found(keys, "old")
    clock.now += ASK_AGAIN_AFTER / 2
    await assert_cannot_tell(keys, "other", seconds=0.1)
    assert issuer.key_requests == 1
    assert await asyncio.gather(*(found(keys, f"other-{number}") for number in range(50))) == [[]] * 50
    assert issuer.key_requests == 2


async def test_the_last_keys_serve_for_an_hour_while_the_provider_fails(issuer, keys, clock):
    await found(keys, "old")
    del issuer.pages["/keys"]
    clock.now += RENEW_AFTER
    assert await found(keys, "old") == ["old"]
    clock.now += ASK_AGAIN_AFTER
    await assert_cannot_tell(keys, "new")
    clock.now += TRUST_FOR
    await assert_cannot_tell(keys, "old")
    issuer.publish("old")
    clock.now += ASK_AGAIN_AFTER
    assert await found(keys, "old") == ["old"]


async def test_a_provider_that_hangs_stops_no_known_key_and_refuses_no_unknown_one(issuer, keys, clock, monkeypatch):
    monkeypatch.setattr(issuer_keys, "WAIT_FOR_RENEWAL", 0.05)
    await found(keys, "old")
    issuer.answering.clear()
    clock.now += RENEW_AFTER
    assert await found(keys, "old") == ["old"]
    await assert_cannot_tell(keys, "new", seconds=0.1)


async def test_keys_that_are_broken_or_for_something_else_are_passed_over(issuer, keys):
    others = [{"use": "enc"}, {"alg": "PS256"}, {"kty": "oct", "k": "c2VjcmV0"}, {"n": 5}, {"n": ""}, {"kty": None}]
    issuer.pages["/keys"]["keys"] += [PUBLIC_KEY | other for other in others]
    assert await found(keys, None) == ["old"]


@pytest.mark.parametrize(
    ("change", "logged"),
    [
        ({"issuer": "https://other.example"}, "It calls itself https://other.example"),
        ({"jwks_uri": "file:///keys"}, "must begin with https://"),
        ({"jwks_uri": "http://127.0.0.1:port/keys"}, "port"),
        ({"jwks_uri": "http://127.0.0.1:99999/keys"}, "port"),
        ({"jwks_uri": None}, "is not usable"),
    ],
)
async def test_wrong_metadata_gives_no_key_and_the_log_says_why(issuer, keys, caplog, change, logged):
    issuer.pages[METADATA] |= change
    await assert_cannot_tell(keys, "old")
    assert any("FOLIOCAST_OAUTH_ISSUER cannot be read" in line and logged in line for line in caplog.messages)


@pytest.mark.parametrize(
    "place", ["/.well-known/oauth-authorization-server/desk", f"{METADATA}/desk", f"/desk{METADATA}"]
)
async def test_an_issuer_with_a_path_is_found_and_keeps_its_final_slash(issuer, pool, place):
    issuer.pages[place] = issuer.pages.pop(METADATA) | {"issuer": f"{issuer.url}/desk/"}
    keys = IssuerKeys(f"{issuer.url}/desk", pool)
    assert await found(keys, "old") == ["old"]
    assert keys.issuer == f"{issuer.url}/desk/"
