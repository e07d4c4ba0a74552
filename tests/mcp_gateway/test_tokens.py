import asyncio

import pytest

from backends.platform import PlatformBackend
from mcp_gateway import tokens as module
from mcp_gateway.desk import Desk, Services
from portfolio.deadline import Deadline
from portfolio.options import ServiceOptions
from schemas.errors import Failure
from schemas.leases import CheckedCredentials
from tests.harness.platform import TOKEN, reply


class Door:
    def __init__(self, store, platform, pool, clock, **policy):
        services, self.clock = Services(store, ServiceOptions(**policy), clock), clock
        self.tokens = module.Tokens(
            {}, lambda token, admit: Desk(PlatformBackend(pool, platform.url, token), services, admit), clock
        )

    async def knock(self, token=TOKEN):
        """The account that the token reaches, or the code of its refusal."""
        try:
            call = Deadline.starting(self.clock(), 10)
            return await (await self.tokens.desk(token, call)).identity.account_id(call)
        except Failure as failure:
            return failure.code


@pytest.fixture
def door(store, platform, pool, clock):
    return Door(store, platform, pool, clock)


async def test_a_revoked_token_stops_within_60_s_even_if_a_worker_vouched_for_it(door, store, platform, pool, clock):
    await store.write_checked_credentials(
        PlatformBackend(pool, platform.url, TOKEN).fingerprint, CheckedCredentials("paper-001", clock.now)
    )
    platform.revoke()
    assert (await door.knock(), platform.requests) == ("paper-001", [])
    clock.now += 59
    assert [await door.knock(), await door.knock(), len(platform.requests)] == ["unauthorized", "unauthorized", 1]


async def test_a_token_that_cannot_be_checked_is_trusted_only_as_long_as_a_stale_snapshot(store, platform, pool, clock):
    strict, patient = Door(store, platform, pool, clock), Door(store, platform, pool, clock, stale_if_error=300)
    assert [await strict.knock(), await patient.knock()] == ["paper-001"] * 2
    with platform.answering(reply({}, 503)):
        clock.now += 299
        assert [await strict.knock(), await patient.knock()] == ["backend_unavailable", "paper-001"]
        clock.now += 2
        assert await patient.knock() == "backend_unavailable"


async def test_a_flood_of_wrong_tokens_costs_few_calls_little_memory_and_no_known_token_its_service(
    store, platform, pool, clock, monkeypatch
):
    monkeypatch.setattr(module, "MAX_TOKENS", 10)
    door = Door(store, platform, pool, clock)
    await asyncio.gather(*(door.knock() for _ in range(50)))
    assert len(platform.requests) == 1
    codes = await asyncio.gather(*(door.knock(f"wrong-{number}") for number in range(300)))
    assert (codes.count("unauthorized"), codes.count("rate_limited"), len(platform.requests)) == (20, 280, 21)
    assert [len(table) for table in (door.tokens._refused, door.tokens._on_trial, door.tokens._accepted)] == [10, 0, 1]
    assert await door.knock() == "paper-001"
    platform.open_account("late", "late-token")
    clock.now += 2
    assert await door.knock("late-token") == "late"
