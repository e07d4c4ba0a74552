"""Answering one refresh request."""

import asyncio
from collections.abc import Callable

import msgspec

from runtime.tasks import together
from schemas import wire
from schemas.errors import Failure, NatsUnavailable, budget_spent
from schemas.refresh import NotReady, RefreshRequest
from schemas.rules.freshness import ReadRequirement, from_the_future
from schemas.snapshot import Snapshot
from schemas.times import Clock, UtcTime
from snapshot_store import SnapshotTooLarge, Store
from worker.state import AccountState, WaitingRead

MAX_READERS = 10_000


async def answer(account: AccountState, body: bytes, store: Store, clock: Clock, queue: Callable[[], None]) -> bytes:
    """The reply to `body`. `queue` asks for a rebuild of the account."""
    try:
        request = _parse(body)
        if (poll := request.poll) is None:
            return store.encode(await _snapshot(account, request.max_age_s, store, clock, queue))
        began = clock() - poll.waited
        need = ReadRequirement(UtcTime.at(began), poll.event, request.max_age_s)
        if snapshot := await _wait(account, need, clock() + poll.patience, poll.hold, queue):
            return store.encode(snapshot)
        if account.paced_until > began:
            return NotReady.WAITING_FOR_BUDGET.value
        return NotReady.WORKING.value
    except Failure as error:
        failure = error
    except SnapshotTooLarge as error:
        failure = Failure("unsupported", str(error))
    except NatsUnavailable as error:
        failure = Failure("backend_unavailable", str(error))
    return wire.encode(failure.reply())


def _parse(body: bytes) -> RefreshRequest:
    try:
        return wire.decode(body.strip() or b"{}", RefreshRequest)
    except msgspec.DecodeError as error:
        raise Failure("invalid_request", f'Send an empty body or one like {{"max_age_s": 2}}: {error}.') from None


async def _snapshot(
    account: AccountState, max_age: float | None, store: Store, clock: Clock, queue: Callable[[], None]
) -> Snapshot:
    now = clock()
    (_, stored), event = await together(store.read(account.id), store.last_event(account.id))
    need = ReadRequirement(UtcTime.at(now), event, max_age)
    if stored and need.met_by(stored.freshness) and not from_the_future(stored.freshness, clock()):
        queue()  # for keep-warm
        return stored
    timeout = account.policy.timeout
    if snapshot := await _wait(account, need, now + timeout, timeout, queue):
        return snapshot
    if account.paced_until > now:
        raise budget_spent(1)
    raise Failure("backend_unavailable", f"No snapshot could be built within {timeout:g} s. Try again shortly.")


async def _wait(
    account: AccountState, need: ReadRequirement, deadline: float, hold: float, queue: Callable[[], None]
) -> Snapshot | None:
    if len(account.readers) >= MAX_READERS:
        raise Failure("rate_limited", f"Over {MAX_READERS:,} readers are waiting for this account. Try again.", 1)
    reader = WaitingRead(need, deadline, asyncio.get_running_loop().create_future())
    account.readers.append(reader)
    queue()
    await asyncio.wait([reader.answer], timeout=hold)
    if not reader.answer.done():
        account.readers.remove(reader)
        return None
    if isinstance(result := reader.answer.result(), Failure):
        raise result.with_traceback(None)
    return result
