"""The simulated NATS and backend, as each simulated process sees them.

This file has annotations because mypy checks it. `store_for` and `backend_for` hold the ports to the same protocols
as the real store and the real adapters, so neither side can change alone.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from typing import Any, TypeVar

from backends.protocol import Backend, ServerInfo
from schemas import wire
from schemas.account_ref import AccountRef
from schemas.database_notes import DatabaseNotes
from schemas.errors import Failure, NatsUnavailable
from schemas.events import Event, EventMark
from schemas.held_orders import HeldOrders
from schemas.leases import CheckedCredentials, Handovers, Lease
from schemas.refresh import NoReply, RefreshRequest, RefreshResult, read_refresh_reply
from schemas.rules.assembly import AccountReplies, RecentTrades
from schemas.snapshot import Snapshot
from snapshot_store import RefreshHandler, Store, Stored
from snapshot_store.nats_store import POLL_HANDOVERS_EVERY
from tests.simulation.loop import now
from tests.simulation.world import Brokerage, Host, Nats

T = TypeVar("T")


def store_for(nats: Nats, host: Host) -> Store:
    return StorePort(nats, host)


def backend_for(broker: Brokerage, host: Host) -> Backend:
    return BackendPort(broker, host)


class BackendPort:
    cost = 5
    fingerprint = "token"
    forwards_token = True
    server = ServerInfo("http://simulated")

    def __init__(self, broker: Brokerage, host: Host) -> None:
        self.broker = broker
        self.host = host
        self.is_worker = host.name.startswith("worker")

    async def get(self, action: Callable[[], T]) -> T:
        broker = self.broker

        def serve() -> T:
            if now() < self.host.cut_off_until:
                raise Failure("backend_unavailable", "no route")
            if now() < broker.limiting_until:
                raise Failure("rate_limited", "429", broker.limiting_until - now())
            if now() < broker.failing_until and self.host.random.random() < 0.5:
                raise Failure("backend_unavailable", "500")
            return action()

        await self.host.awake.wait()
        if self.is_worker:
            broker.record.calls.append((now(), self.host.name))
        return await self.host.call(serve, broker.latency)

    async def gathered(self, *actions: Callable[[], Any]) -> list[Any]:
        results = await asyncio.gather(*map(self.get, actions), return_exceptions=True)
        for result in results:
            if isinstance(result, Failure):
                raise result
        return results

    async def identify(self) -> str:
        if self.is_worker:
            await self.host.awake.wait()
            self.broker.record.start_up_calls.append(now())
        return (await self.get(self.broker.account)).account_id

    async def holdings(self) -> AccountReplies:
        broker = self.broker
        account, stocks, options, pending = await self.gathered(broker.account, broker.stocks, list, broker.pending)
        return AccountReplies(account=account, stocks=stocks, options=options, pending=pending)

    async def history(self) -> RecentTrades:
        try:
            return RecentTrades(await self.get(lambda: self.broker.trades[:-21:-1]))
        except Failure as failure:
            if failure.retry_after_s and self.is_worker:
                self.broker.record.told_to_wait.append((now() + 1, self.broker.limiting_until, self.host.name))
            raise

    async def no_market_data(self, *request: object) -> Any:
        raise Failure("unsupported", "The simulated backend has no market data.")

    quotes = chain = pulse = no_market_data


class StorePort:
    def __init__(self, nats: Nats, host: Host) -> None:
        self.nats = nats
        self.host = host

    async def ask(self, action: Callable[[], T]) -> T:
        def serve() -> T:
            if now() < self.nats.down_until:
                raise NatsUnavailable("down")
            return action()

        return await self.host.call(serve, self.nats.latency)

    async def publish(self, event: Event) -> None:
        trades_so_far = len(self.nats.record.versions) - 1
        await self.ask(lambda: self.nats.publish(trades_so_far))

    async def last_event(self, account_id: str) -> EventMark | None:
        return await self.ask(lambda: self.nats.last_event)

    async def read(self, account_id: str) -> Stored[Snapshot]:
        return await self.ask(lambda: self.nats.buckets["snapshot"])

    async def write(self, snapshot: Snapshot, revision: int) -> bool:
        return await self.ask(lambda: self.nats.swap("snapshot", snapshot, revision))

    def encode(self, snapshot: Snapshot) -> bytes:
        return wire.encode(snapshot)

    async def watch(self, account_id: str) -> AsyncGenerator[Snapshot]:
        seen = None
        while True:
            stored = self.nats.buckets["snapshot"]
            if stored.value and stored is not seen:
                seen = stored
                yield stored.value
            await asyncio.sleep(self.nats.latency)

    async def read_lease(self, key: str) -> Stored[Lease]:
        return await self.ask(lambda: self.nats.buckets["lease"])

    async def write_lease(self, key: str, lease: Lease, revision: int) -> bool:
        return await self.ask(lambda: self.nats.swap("lease", lease, revision))

    async def read_handovers(self) -> Stored[Handovers]:
        return await self.ask(lambda: self.nats.buckets["handovers"])

    async def write_handovers(self, handovers: Handovers, revision: int) -> bool:
        return await self.ask(lambda: self.nats.swap("handovers", handovers, revision))

    async def watch_handovers(self) -> AsyncGenerator[Handovers]:
        """As late as the real store's polling, without spending the simulation's time on polls that find nothing."""
        while True:
            changed = self.nats.handovers_changed
            await asyncio.sleep(self.host.random.uniform(0, POLL_HANDOVERS_EVERY))
            try:
                stored = await self.read_handovers()
            except NatsUnavailable:
                continue
            if stored.value:
                yield stored.value
            await changed.wait()

    async def read_checked_credentials(self, fingerprint: str) -> CheckedCredentials | None:
        return await self.ask(lambda: self.nats.buckets["credentials"].value)

    async def write_checked_credentials(self, fingerprint: str, checked: CheckedCredentials) -> None:
        await self.ask(lambda: self.nats.buckets.update(credentials=Stored(1, checked)))

    async def read_database_notes(self) -> DatabaseNotes:
        return await self.ask(DatabaseNotes)  # no simulated worker has a database

    async def read_held_orders(self, account: AccountRef) -> HeldOrders | None:
        return await self.ask(lambda: self.nats.buckets["plans"].value)

    async def copy_held_orders(self, account: AccountRef, held: HeldOrders) -> bool:
        def copy() -> bool:
            revision, earlier = self.nats.buckets["plans"]
            return (earlier is None or earlier.version < held.version) and self.nats.swap("plans", held, revision)

        return await self.ask(copy)

    async def serve_refresh(self, account_id: str, handler: RefreshHandler) -> None:
        self.nats.responders[self.host] = handler

    async def stop_serving_refresh(self, account_id: str) -> None:
        del self.nats.responders[self.host]

    async def keep_warm(self, account_id: str) -> None:
        self.nats.spawn(self.nats.hand_over(self.nats.responders, self.nats.latency, b"", ""))

    async def refresh(self, account_id: str, request: RefreshRequest, timeout: float) -> RefreshResult:
        nats = self.nats
        if now() < nats.down_until or all(host.dead for host in nats.responders):
            raise NatsUnavailable("no responders")
        reply: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        inbox = nats.reply_subject(reply.set_result)
        nats.spawn(nats.hand_over(nats.responders, nats.latency, wire.encode(request), inbox))
        await asyncio.wait([reply], timeout=timeout)
        return read_refresh_reply(reply.result()) if reply.done() else NoReply.TIMED_OUT

    async def reply(self, subject: str, body: bytes = b"") -> None:
        await self.host.awake.wait()
        if now() >= self.nats.down_until:
            self.nats.reply_handlers[subject](body)
