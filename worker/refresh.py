"""Answering one refresh request."""

import asyncio
from collections.abc import Callable

import msgspec

from backends import together
from schemas import wire
from schemas.errors import Failure, NatsUnavailable
from schemas.freshness import Need, from_the_future
from schemas.refresh import WORKING, RefreshRequest
from schemas.snapshot import Snapshot
from schemas.times import Clock, UtcTime
from snapshot_store import Store, TooLarge
from worker.account import Account, Reader

MAX_READERS = 10_000


async def answer(account: Account, body: bytes, store: Store, clock: Clock, queue: Callable[[], None]) -> bytes:
    """The reply to `body`. `queue` asks for a rebuild of the account."""
    try:
        snapshot = await _snapshot(account, _parse(body), store, clock, queue)
        return WORKING if snapshot is None else store.packed(snapshot)
    except Failure as error:
        failure = error
    except TooLarge as error:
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
    account: Account, request: RefreshRequest, store: Store, clock: Clock, queue: Callable[[], None]
) -> Snapshot | None:
    """None if the request is a poll, and its time is up."""
    now = clock()
    if poll := request.poll:
        need = Need(UtcTime.at(now - poll.waited), poll.event, request.max_age_s)
        return await _wait(account, need, now + poll.patience, poll.hold, queue)
    (_, stored), event = await together(store.read(account.id), store.last_event(account.id))
    need = Need(UtcTime.at(now), event, request.max_age_s)
    if stored and need.met_by(stored.freshness) and not from_the_future(stored.freshness, clock()):
        queue()  # for keep-warm
        return stored
    timeout = account.policy.timeout
    if snapshot := await _wait(account, need, now + timeout, timeout, queue):
        return snapshot
    raise Failure("backend_unavailable", f"No snapshot could be built within {timeout:g} s. Try again shortly.")


async def _wait(
    account: Account, need: Need, deadline: float, hold: float, queue: Callable[[], None]
) -> Snapshot | None:
    if len(account.readers) >= MAX_READERS:
        raise Failure("rate_limited", f"Over {MAX_READERS:,} readers are waiting for this account. Try again.", 1)
    reader = Reader(need, deadline, asyncio.get_running_loop().create_future())
    account.readers.append(reader)
    queue()
    await asyncio.wait([reader.answer], timeout=hold)
    if not reader.answer.done():
        account.readers.remove(reader)
        return None
    if isinstance(result := reader.answer.result(), Failure):
        raise result.with_traceback(None)
    return result
