"""Events, snapshots, leases and refresh requests, by account id."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Generic, NamedTuple, TypeVar

import msgspec
from nats.aio.msg import Msg

from schemas import wire
from schemas.errors import NatsUnavailable
from schemas.events import Event, EventMark
from schemas.leases import CheckedCredentials, Lease
from schemas.names import account_key, account_of
from schemas.refresh import RefreshRequest
from schemas.snapshot import Snapshot
from schemas.times import UtcTime
from snapshot_store import layout, messages
from snapshot_store.connection import NatsConnection, NoAnswer

T = TypeVar("T")

HEADER_ROOM = 128
"""Headers count toward the server's `max_payload`, and it hangs up on a client that sends more."""


class TooLarge(Exception):
    def __init__(self, size: int, limit: int) -> None:
        super().__init__(
            f"The snapshot is {size:,} bytes and NATS takes {limit:,}. Raise `max_payload` in nats-server's "
            "configuration. Until then each read calls the backend directly, and subscribers get nothing new."
        )


class Stored(NamedTuple, Generic[T]):
    """A key's revision (0 if it has none) and value (None if it has none that can be read)."""

    revision: int
    value: T | None


class Store:
    def __init__(self, connection: NatsConnection) -> None:
        self.connection, self._names = connection, connection.options.names

    async def open(self) -> None:
        """Connect, and create what is missing. If NATS is away, both happen later."""
        await self.connection.open()
        with contextlib.suppress(NatsUnavailable):
            await self.create()

    async def create(self) -> None:
        """Create the stream and the bucket, if they are missing."""
        for stream in self._names.stream, layout.stream_of(self._names.bucket):
            await layout.ensure(self.connection, stream)

    async def publish(self, event: Event) -> None:
        """Return once the stream has the event."""
        headers = {"Nats-Msg-Id": f"{account_key(event.subject)}:{event.id}"}
        await messages.put(
            self.connection, self._names.stream, self._names.trades(event.subject), wire.encode(event), headers
        )

    async def last_event(self, account_id: str) -> EventMark | None:
        head = await messages.last(self.connection, self._names.stream, self._names.trades(account_id), messages.Head)
        return None if head is None else EventMark(head.seq, UtcTime.parse(head.time))

    async def events(self, account_id: str) -> AsyncGenerator[tuple[EventMark, bytes]]:
        """The bodies of the account's events so far, oldest first."""
        stream, subject = self._names.stream, self._names.trades(account_id)
        seq, last = 0, await self.last_event(account_id)
        while last and seq < last.seq and (message := await messages.following(self.connection, stream, subject, seq)):
            seq = message.seq
            yield EventMark(seq, UtcTime.parse(message.time)), message.data

    async def account_ids(self) -> list[str]:
        """The accounts that have a snapshot."""
        await layout.ensure(self.connection, stream := layout.stream_of(self._names.bucket))
        with self.connection.guarded():
            info = await self.connection.client.jetstream(timeout=self.connection.timeout).stream_info(
                stream, subjects_filter=">"
            )
        return sorted(map(account_of, info.state.subjects or ()))

    async def read(self, account_id: str) -> Stored[Snapshot]:
        revision, snapshot = await self._get(self._names.bucket, account_key(account_id), Snapshot)
        return Stored(revision, snapshot if snapshot and snapshot.account.account_id == account_id else None)

    async def written_at(self, account_id: str) -> UtcTime | None:
        """When the snapshot was stored, by the server's clock."""
        bucket = self._names.bucket
        head = await messages.last(
            self.connection, layout.stream_of(bucket), f"$KV.{bucket}.{account_key(account_id)}", messages.Head
        )
        return None if head is None else UtcTime.parse(head.time)

    async def write(self, snapshot: Snapshot, revision: int) -> bool:
        """Replace the snapshot of that revision. False if another has replaced it first."""
        key = account_key(snapshot.account.account_id)
        return await self._set(self._names.bucket, key, self.packed(snapshot), revision)

    def packed(self, snapshot: Snapshot) -> bytes:
        body, limit = wire.encode(snapshot), self.connection.client.max_payload
        if len(body) + HEADER_ROOM > limit:
            raise TooLarge(len(body), limit)
        return body

    async def watch(self, account_id: str) -> AsyncGenerator[Snapshot]:
        """The current snapshot and each later one, through any outage. One may come twice."""
        while True:
            with contextlib.suppress(NatsUnavailable):
                async with contextlib.aclosing(self._watch_until_disturbed(account_id)) as snapshots:
                    async for snapshot in snapshots:
                        yield snapshot
            await asyncio.sleep(0.25)

    async def _watch_until_disturbed(self, account_id: str) -> AsyncGenerator[Snapshot]:
        # nats-py's watch stalls after a restart, and for good after a loss of data, so either one ends it.
        connection, stream = self.connection, layout.stream_of(self._names.bucket)
        connections, created = connection.connections, (await layout.ensure(connection, stream)).created
        with connection.guarded():
            bucket = await connection.client.jetstream(timeout=connection.timeout).key_value(self._names.bucket)
            watcher = await bucket.watch(account_key(account_id), inactive_threshold=30)
        try:
            while connection.connections == connections:
                try:
                    with connection.guarded():
                        entry = await watcher.updates(timeout=1)
                except NoAnswer:
                    if (await layout.ensure(connection, stream)).created != created:
                        return
                    continue
                if entry and (snapshot := _readable(entry.value or b"", Snapshot)):
                    yield snapshot
        finally:
            with contextlib.suppress(Exception):
                await watcher.stop()

    async def read_lease(self, account_id: str) -> Stored[Lease]:
        return await self._get(self._names.leases, account_key(account_id), Lease)

    async def write_lease(self, account_id: str, lease: Lease, revision: int) -> bool:
        return await self._set(self._names.leases, account_key(account_id), wire.encode(lease), revision)

    async def read_checked_credentials(self, fingerprint: str) -> CheckedCredentials | None:
        return (await self._get(self._names.tokens, fingerprint, CheckedCredentials)).value

    async def write_checked_credentials(self, fingerprint: str, voucher: CheckedCredentials) -> None:
        await self._set(self._names.tokens, fingerprint, wire.encode(voucher), None)

    async def refresh(self, account_id: str, request: RefreshRequest, timeout: float) -> bytes | None:
        """A worker's reply, or None if the worker that got the request is silent."""
        try:
            return await self.connection.request(self._names.refresh(account_id), wire.encode(request), timeout=timeout)
        except NoAnswer:
            return None

    async def keep_warm(self, account_id: str) -> None:
        """Tell a worker that the account was read."""
        await self.connection.send(self._names.refresh(account_id))

    async def serve_refresh(self, account_id: str, handler: Callable[[bytes, str], Awaitable[None]]) -> None:
        """`handler` gets each request's body and its reply subject, which may be empty."""

        async def on_request(message: Msg) -> None:
            await handler(message.data, message.reply)

        await self.connection.subscribe(self._names.refresh(account_id), self._names.workers, on_request)

    async def reply(self, subject: str, body: bytes = b"") -> None:
        """Answer a request. An empty reply to a delivered event acknowledges it."""
        await self.connection.send(subject, body)

    async def _get(self, bucket: str, key: str, kind: type[T]) -> Stored[T]:
        message = await messages.last(
            self.connection, layout.stream_of(bucket), f"$KV.{bucket}.{key}", messages.Message
        )
        return Stored(0, None) if message is None else Stored(message.seq, _readable(message.data, kind))

    async def _set(self, bucket: str, key: str, body: bytes, revision: int | None) -> bool:
        headers = None if revision is None else {"Nats-Expected-Last-Subject-Sequence": str(revision)}
        stored = await messages.put(self.connection, layout.stream_of(bucket), f"$KV.{bucket}.{key}", body, headers)
        return stored is not None


def _readable(data: bytes, kind: type[T]) -> T | None:
    try:
        return wire.decode(data, kind)
    except msgspec.DecodeError:
        return None
