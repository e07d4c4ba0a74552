"""Answering refresh requests."""

import asyncio
from collections.abc import Callable

import msgspec

from runtime.clocks import Clocks
from schemas import wire
from schemas.errors import Failure, NatsUnavailable, budget_spent
from schemas.refresh import NotReady, Poll, RefreshRequest
from schemas.snapshot import Snapshot
from snapshot_store import SnapshotTooLarge, Store
from worker.reads import WaitingRead
from worker.rebuild.look import Look, look_at
from worker.state import AccountState

MAX_WAITING_READS = 10_000


class RefreshResponder:
    """Answers a subscriber's request once it has a snapshot, and a gateway's poll promptly whether it has or not.

    Requests that come together share their questions to NATS and the encoding of their answer. Otherwise thousands
    at once would keep the connection so busy that it is taken for dead.
    """

    def __init__(self, store: Store, clocks: Clocks, queue_rebuild: Callable[[AccountState], None]) -> None:
        self._store = store
        self._clocks = clocks
        self._queue_rebuild = queue_rebuild
        # By account: a look at NATS that has not begun yet, and so can serve every request that has come by then.
        self._next_looks: dict[str, asyncio.Task[Look | NatsUnavailable]] = {}
        self._last_encoded: tuple[Snapshot, bytes] | None = None

    async def respond(self, account: AccountState, body: bytes, reply_to: str) -> None:
        await self._store.reply(reply_to, await self._reply_to(account, body))

    async def _reply_to(self, account: AccountState, body: bytes) -> bytes:
        try:
            request = _parse(body)
            if request.poll is None:
                return self._encode(await self._answer_request(account, request))
            result = await self._answer_poll(account, request.poll, request.max_age_s)
            if isinstance(result, NotReady):
                return result.body
            return self._encode(result)
        except Failure as error:
            failure = error
        except SnapshotTooLarge as error:
            failure = Failure("unsupported", str(error))
        except NatsUnavailable as error:
            failure = Failure("backend_unavailable", str(error))
        return wire.encode(failure.reply())

    async def _answer_request(self, account: AccountState, request: RefreshRequest) -> Snapshot:
        began = self._clocks.monotonic()
        timeout = account.options.timeout
        look = await self._shared_look(account)
        read = WaitingRead(
            began=began,
            deadline=began + timeout,
            event=look.last_event,
            max_age=request.max_age_s,
            must_store=request.must_store,
            answer=asyncio.get_running_loop().create_future(),
        )
        stored = look.stored.value
        if stored and read.requirement(self._clocks.now()).met_by(stored.freshness):
            self._queue_rebuild(account)  # which finds nothing to do now, but sets the timer for keep-warm
            return stored

        snapshot = await self._wait(account, read, hold=timeout)
        if snapshot:
            return snapshot
        if account.budget_wait_until > began:
            raise budget_spent(1)
        raise Failure("backend_unavailable", f"No snapshot could be built within {timeout:g} s. Try again shortly.")

    async def _answer_poll(self, account: AccountState, poll: Poll, max_age: float | None) -> Snapshot | NotReady:
        now = self._clocks.monotonic()
        read = WaitingRead(
            began=now - poll.waited,
            deadline=now + poll.patience,
            event=poll.event,
            max_age=max_age,
            answer=asyncio.get_running_loop().create_future(),
        )
        try:
            snapshot = await self._wait(account, read, hold=poll.hold)
        except NatsUnavailable:
            return NotReady.NATS_REFUSES
        if snapshot:
            return snapshot
        if account.budget_wait_until > read.began:
            return NotReady.WAITING_FOR_BUDGET
        return NotReady.WORKING

    async def _wait(self, account: AccountState, read: WaitingRead, *, hold: float) -> Snapshot | None:
        """Queue a rebuild, and wait up to `hold` seconds for a snapshot that satisfies the read."""
        if len(account.reads) >= MAX_WAITING_READS:
            message = f"Over {MAX_WAITING_READS:,} readers are waiting for this account. Try again."
            raise Failure("rate_limited", message, 1)
        account.reads.add(read)
        self._queue_rebuild(account)
        await asyncio.wait([read.answer], timeout=hold)
        if not read.answer.done():
            account.reads.remove(read)
            return None
        result = read.answer.result()
        if isinstance(result, Exception):
            raise result.with_traceback(None)  # many reads share one failure, whose traceback would keep growing
        return result

    async def _shared_look(self, account: AccountState) -> Look:
        async def look() -> Look | NatsUnavailable:
            del self._next_looks[account.id]
            try:
                return await look_at(account, self._store, self._clocks)
            except NatsUnavailable as error:
                return error

        if account.id not in self._next_looks:
            self._next_looks[account.id] = asyncio.create_task(look())
        result = await self._next_looks[account.id]
        if isinstance(result, NatsUnavailable):
            raise result.with_traceback(None)
        return result

    def _encode(self, snapshot: Snapshot) -> bytes:
        if self._last_encoded is None or self._last_encoded[0] is not snapshot:
            self._last_encoded = (snapshot, self._store.encode(snapshot))
        return self._last_encoded[1]


def _parse(body: bytes) -> RefreshRequest:
    try:
        return wire.decode(body.strip() or b"{}", RefreshRequest)
    except msgspec.DecodeError as error:
        raise Failure("invalid_request", f'Send an empty body or one like {{"max_age_s": 2}}: {error}.') from None
