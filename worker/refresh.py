"""Answering refresh requests."""

import asyncio
from collections.abc import Callable

import msgspec

from runtime.tasks import together
from schemas import wire
from schemas.errors import Failure, NatsUnavailable, budget_spent
from schemas.refresh import NotReady, Poll, RefreshRequest
from schemas.rules.freshness import ReadRequirement, from_the_future
from schemas.snapshot import Snapshot
from schemas.times import Clock, UtcTime
from snapshot_store import SnapshotTooLarge, Store
from worker.state import AccountState, WaitingRead

MAX_WAITING_READS = 10_000


class RefreshResponder:
    """Answers a subscriber's request once it has a snapshot, and a gateway's poll promptly whether it has or not."""

    def __init__(self, store: Store, clock: Clock, queue_rebuild: Callable[[AccountState], None]) -> None:
        self._store = store
        self._clock = clock
        self._queue_rebuild = queue_rebuild

    async def respond(self, account: AccountState, body: bytes, reply_to: str) -> None:
        await self._store.reply(reply_to, await self._reply_to(account, body))

    async def _reply_to(self, account: AccountState, body: bytes) -> bytes:
        try:
            request = _parse(body)
            if request.poll is None:
                return self._store.encode(await self._answer_request(account, request.max_age_s))
            result = await self._answer_poll(account, request.poll, request.max_age_s)
            if isinstance(result, NotReady):
                return result.body
            return self._store.encode(result)
        except Failure as error:
            failure = error
        except SnapshotTooLarge as error:
            failure = Failure("unsupported", str(error))
        except NatsUnavailable as error:
            failure = Failure("backend_unavailable", str(error))
        return wire.encode(failure.reply())

    async def _answer_request(self, account: AccountState, max_age: float | None) -> Snapshot:
        began = self._clock()
        stored, last_event = await together(self._store.read(account.id), self._store.last_event(account.id))
        requirement = ReadRequirement(UtcTime.at(began), last_event, max_age)
        snapshot = stored.value
        if (
            snapshot
            and requirement.met_by(snapshot.freshness)
            and not from_the_future(snapshot.freshness, self._clock())
        ):
            self._queue_rebuild(account)  # which finds nothing to do now, but sets the timer for keep-warm
            return snapshot

        timeout = account.options.timeout
        snapshot = await self._wait(account, requirement, deadline=began + timeout, hold=timeout)
        if snapshot:
            return snapshot
        if account.budget_wait_until > began:
            raise budget_spent(1)
        raise Failure("backend_unavailable", f"No snapshot could be built within {timeout:g} s. Try again shortly.")

    async def _answer_poll(self, account: AccountState, poll: Poll, max_age: float | None) -> Snapshot | NotReady:
        began = self._clock() - poll.waited
        requirement = ReadRequirement(UtcTime.at(began), poll.event, max_age)
        snapshot = await self._wait(account, requirement, deadline=self._clock() + poll.patience, hold=poll.hold)
        if snapshot:
            return snapshot
        if account.budget_wait_until > began:
            return NotReady.WAITING_FOR_BUDGET
        return NotReady.WORKING

    async def _wait(
        self, account: AccountState, requirement: ReadRequirement, *, deadline: float, hold: float
    ) -> Snapshot | None:
        """Queue a rebuild, and wait up to `hold` seconds for a snapshot that meets the requirement."""
        if len(account.waiting_reads) >= MAX_WAITING_READS:
            message = f"Over {MAX_WAITING_READS:,} readers are waiting for this account. Try again."
            raise Failure("rate_limited", message, 1)
        read = WaitingRead(requirement, deadline, asyncio.get_running_loop().create_future())
        account.add_read(read)
        self._queue_rebuild(account)
        await asyncio.wait([read.answer], timeout=hold)
        if not read.answer.done():
            account.remove_read(read)
            return None
        result = read.answer.result()
        if isinstance(result, Failure):
            raise result.with_traceback(None)  # many reads share one failure, whose traceback would keep growing
        return result


def _parse(body: bytes) -> RefreshRequest:
    try:
        return wire.decode(body.strip() or b"{}", RefreshRequest)
    except msgspec.DecodeError as error:
        raise Failure("invalid_request", f'Send an empty body or one like {{"max_age_s": 2}}: {error}.') from None
