import asyncio
import time

import pytest

from backends.platform import PlatformBackend
from foliocast.bootstrap.connections import Connections
from foliocast.settings import read_settings
from mcp_gateway import auth
from portfolio.deadline import Deadline
from portfolio.options import ServiceOptions
from portfolio.service import AccountService, SharedResources
from schemas.errors import Failure
from schemas.leases import CheckedCredentials
from tests.harness.platform import TOKEN, reply
from tests.harness.waiting import until


class Gateway:
    """As much of an HTTP gateway as checks tokens."""

    def __init__(self, store, platform, pool, clock, **options):
        self.clock = clock
        shared = SharedResources(store, ServiceOptions(**options), clock)

        def service_for_token(token, before_first_check):
            backend = PlatformBackend(pool, platform.url, token)
            return AccountService(backend, shared, before_first_check=before_first_check)

        self.auth = auth.BearerAuth(monotonic=clock)
        self.auth.configure({}, {}, service_for_token)

    async def log_in(self, token=TOKEN):
        """The account that the token reaches, or the code of its refusal."""
        deadline = Deadline.after(10)
        try:
            service = (await self.auth.authenticate(token, deadline)).scope
            return await service.token_check.account_id(deadline)
        except Failure as failure:
            return failure.code


@pytest.fixture
def gateway(store, platform, pool, clock):
    return Gateway(store, platform, pool, clock)


async def test_a_revoked_token_stops_within_60_s_even_if_a_worker_vouched_for_it(gateway, store, platform, pool, clock):
    await store.write_checked_credentials(
        PlatformBackend(pool, platform.url, TOKEN).fingerprint, CheckedCredentials("paper-001", clock.now)
    )
    platform.revoke()
    assert await gateway.log_in() == "paper-001"
    assert platform.requests == []
    clock.now += 59
    assert [await gateway.log_in(), await gateway.log_in()] == ["unauthorized", "unauthorized"]
    assert len(platform.requests) == 1


async def test_a_token_that_cannot_be_checked_is_trusted_only_as_long_as_a_stale_snapshot(store, platform, pool, clock):
    strict, patient = Gateway(store, platform, pool, clock), Gateway(store, platform, pool, clock, stale_if_error=300)
    assert [await strict.log_in(), await patient.log_in()] == ["paper-001"] * 2
    with platform.answering(reply({}, 503)):
        clock.now += 299
        assert await strict.log_in() == "backend_unavailable"
        assert await patient.log_in() == "paper-001"
        clock.now += 2
        assert await patient.log_in() == "backend_unavailable"


async def test_a_flood_of_wrong_tokens_costs_few_calls_little_memory_and_no_known_token_its_service(
    store, platform, pool, clock, monkeypatch
):
    monkeypatch.setattr(auth, "MAX_TOKENS", 10)
    gateway = Gateway(store, platform, pool, clock)
    await asyncio.gather(*(gateway.log_in() for _ in range(50)))
    assert len(platform.requests) == 1
    codes = await asyncio.gather(*(gateway.log_in(f"wrong-{number}") for number in range(300)))
    assert codes.count("unauthorized") == 20
    assert codes.count("rate_limited") == 280
    assert len(platform.requests) == 21
    assert len(gateway.auth._refused) == 10
    assert len(gateway.auth._being_checked) == 0
    assert len(gateway.auth._accepted) == 1
    assert await gateway.log_in() == "paper-001"
    platform.open_account("late", "late-token")
    clock.now += 2
    assert await gateway.log_in("late-token") == "late"


async def test_a_refusal_ends_on_time_although_the_clock_steps_back(rig, clock, monkeypatch):
    monkeypatch.setattr(auth, "REFUSE_FOR", 0.05)
    monkeypatch.setattr(time, "time", clock)
    connections = Connections(read_settings(rig.environ()))
    rig.stack.push_async_callback(connections.close)
    await connections.open()
    bearer_auth = auth.BearerAuth()
    connections.configure(bearer_auth)

    async def accepted():
        try:
            return await bearer_auth.authenticate("late-token", connections.own_service.new_deadline())
        except Failure:
            return None

    assert not await accepted()
    clock.now -= 600
    rig.platform.open_account("late", "late-token")
    await until(accepted, 5)
