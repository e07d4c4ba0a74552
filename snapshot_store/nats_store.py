"""The store on NATS JetStream: a stream of events, and KV buckets for snapshots and for private records."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from datetime import datetime
from typing import TypeVar

import msgspec
from nats.aio.msg import Msg

from schemas import wire
from schemas.account_ref import AccountRef
from schemas.database_notes import DatabaseNote, DatabaseNotes
from schemas.errors import NatsUnavailable
from schemas.events import CONTENT_TYPE, Event, EventMark
from schemas.held_orders import HeldOrders
from schemas.leases import CheckedCredentials, Handovers, Lease
from schemas.names import account_key, account_of
from schemas.refresh import NoReply, RefreshRequest, RefreshResult, read_refresh_reply
from schemas.snapshot import Snapshot
from schemas.times import UtcTime
from snapshot_store import layout, messages
from snapshot_store.codec import SnapshotCodec
from snapshot_store.connection import RECONNECT_WAIT, NatsConnection, NoAnswer
from snapshot_store.protocol import RefreshHandler, SnapshotTooLarge, Stored

T = TypeVar("T")

HEADER_ROOM = 128
"""Headers count toward the server's `max_payload`, and it hangs up on a client that sends more."""
HANDOVERS_KEY = "=handovers"
"""In the leases' bucket. No account has this key, because in an account's, `=` comes before two hex digits."""
POLL_HANDOVERS_EVERY = 0.2
DATABASES_KEY = "=databases"
"""In two buckets, because workers may read only the leases' and gateways only the tokens'."""
WRITE_TRIES = 10


class NatsStore:
    """Implements `Store`, which documents the methods. It adds what only the commands need."""

    def __init__(self, connection: NatsConnection) -> None:
        self.connection = connection
        self._names = connection.options.names
        self._codec = SnapshotCodec()

    async def open(self) -> None:
        """Connect, and create what is missing. If NATS is away, both happen later."""
        await self.connection.open()
        with contextlib.suppress(NatsUnavailable):
            await self.create()

    async def create(self) -> None:
        """Create the stream and the snapshots' bucket, if they are missing."""
        await layout.ensure(self.connection, self._names.stream)
        await layout.ensure(self.connection, layout.stream_of(self._names.bucket))

    async def publish(self, event: Event) -> None:
        subject = self._names.trades(event.subject)
        headers = {"Nats-Msg-Id": f"{account_key(event.subject)}:{event.id}", "Content-Type": CONTENT_TYPE}
        await messages.put(self.connection, self._names.stream, subject, wire.encode(event), headers)

    async def last_event(self, account_id: str) -> EventMark | None:
        head = await messages.last(self.connection, self._names.stream, self._names.trades(account_id), messages.Head)
        return None if head is None else EventMark(head.seq, UtcTime.parse(head.time))

    async def events(self, account_id: str) -> AsyncGenerator[tuple[EventMark, bytes]]:
        """The bodies of the account's events so far, oldest first."""
        subject = self._names.trades(account_id)
        last = await self.last_event(account_id)
        seq = 0
        while last and seq < last.seq:
            message = await messages.following(self.connection, self._names.stream, subject, seq)
            if message is None:
                return
            seq = message.seq
            yield EventMark(seq, UtcTime.parse(message.time)), message.data

    async def account_ids(self) -> list[str]:
        """The accounts that have a snapshot."""
        stream = layout.stream_of(self._names.bucket)
        await layout.ensure(self.connection, stream)
        with self.connection.guarded():
            info = await self.connection.jetstream().stream_info(stream, subjects_filter=">")
        return sorted(account_of(subject) for subject in info.state.subjects or ())

    async def read(self, account_id: str) -> Stored[Snapshot]:
        message = await self._last(self._names.bucket, account_key(account_id))
        if message is None:
            return Stored(0, None)
        snapshot = self._codec.decode(message.data)
        if snapshot and snapshot.account.account_id != account_id:
            return Stored(message.seq, None)
        return Stored(message.seq, snapshot)

    async def written_at(self, account_id: str) -> UtcTime | None:
        """When the snapshot was stored, by the server's clock."""
        bucket = self._names.bucket
        subject = layout.subject_of(bucket, account_key(account_id))
        head = await messages.last(self.connection, layout.stream_of(bucket), subject, messages.Head)
        return None if head is None else UtcTime.parse(head.time)

    async def write(self, snapshot: Snapshot, revision: int) -> bool:
        key = account_key(snapshot.account.account_id)
        body = self.encode(snapshot)
        try:
            return await self._set(self._names.bucket, key, body, revision)
        except NatsUnavailable:
            self._check_size(body)  # the server may have hung up on this very message, and so shown its limit
            raise

    def encode(self, snapshot: Snapshot) -> bytes:
        body = self._codec.encode(snapshot)
        self._check_size(body)
        return body

    def _check_size(self, body: bytes) -> None:
        limit = self.connection.max_payload
        if len(body) + HEADER_ROOM > limit:
            raise SnapshotTooLarge(len(body), limit)

    async def watch(self, account_id: str) -> AsyncGenerator[Snapshot]:
        while not self.connection.closed:
            with contextlib.suppress(NatsUnavailable):
                async with contextlib.aclosing(self._watch_once(account_id)) as snapshots:
                    async for snapshot in snapshots:
                        yield snapshot
            await asyncio.sleep(RECONNECT_WAIT)

    async def _watch_once(self, account_id: str) -> AsyncGenerator[Snapshot]:
        """One of nats-py's watches. It stalls after a restart, and for good after a loss of data, so either ends it."""
        connection = self.connection
        stream = layout.stream_of(self._names.bucket)
        connects_at_start = connection.connects
        created = (await layout.ensure(connection, stream)).created
        with connection.guarded():
            bucket = await connection.jetstream().key_value(self._names.bucket)
            watcher = await bucket.watch(account_key(account_id), inactive_threshold=30)
        try:
            while connection.connects == connects_at_start:
                try:
                    with connection.guarded():
                        entry = await watcher.updates(timeout=1)
                except NoAnswer:
                    if (await layout.ensure(connection, stream)).created != created:
                        return
                    continue
                if entry is None:  # nats-py's sign that the current values have all been sent
                    continue
                snapshot = _readable(entry.value or b"", Snapshot)
                if snapshot:
                    yield snapshot
        finally:
            with contextlib.suppress(Exception):
                await watcher.stop()

    async def read_lease(self, key: str) -> Stored[Lease]:
        return await self._get(self._names.leases, account_key(key), Lease)

    async def write_lease(self, key: str, lease: Lease, revision: int) -> bool:
        return await self._set(self._names.leases, account_key(key), wire.encode(lease), revision)

    async def read_handovers(self) -> Stored[Handovers]:
        return await self._get(self._names.leases, HANDOVERS_KEY, Handovers)

    async def write_handovers(self, handovers: Handovers, revision: int) -> bool:
        return await self._set(self._names.leases, HANDOVERS_KEY, wire.encode(handovers), revision)

    async def watch_handovers(self) -> AsyncGenerator[Handovers]:
        # It polls, because a KV watch needs permissions that workers have never had to be given.
        last = None
        while not self.connection.closed:
            with contextlib.suppress(NatsUnavailable):
                stored = await self.read_handovers()
                if stored.value and stored.value != last:
                    last = stored.value
                    yield stored.value
            await asyncio.sleep(POLL_HANDOVERS_EVERY)

    async def read_checked_credentials(self, fingerprint: str) -> CheckedCredentials | None:
        stored = await self._get(self._names.tokens, fingerprint, CheckedCredentials)
        return stored.value

    async def write_checked_credentials(self, fingerprint: str, checked: CheckedCredentials) -> None:
        await self._set(self._names.tokens, fingerprint, wire.encode(checked), revision=None)

    async def read_database_notes(self) -> DatabaseNotes:
        stored = await self._get(self._names.tokens, DATABASES_KEY, DatabaseNotes)
        return stored.value or DatabaseNotes()

    async def write_database_note(self, worker: str, note: DatabaseNote | None, now: float) -> DatabaseNotes:
        """Replace a worker's note, or remove it, and drop those that have lapsed. Returns all that are left."""
        for _ in range(WRITE_TRIES):
            revision, earlier = await self._get(self._names.leases, DATABASES_KEY, DatabaseNotes)
            by_worker = earlier.current(now) if earlier else {}
            by_worker.pop(worker, None)
            if note is not None:
                by_worker[worker] = note
            notes = DatabaseNotes(by_worker)
            body = wire.encode(notes)
            if await self._set(self._names.leases, DATABASES_KEY, body, revision):
                # This copy may overtake a later one, which the next renewal mends.
                await self._set(self._names.tokens, DATABASES_KEY, body, revision=None)
                return notes
        raise NatsUnavailable("Other workers kept changing the record of their databases.")

    async def read_held_orders(self, account: AccountRef) -> HeldOrders | None:
        stored = await self._get(self._names.plans, _key_of(account), HeldOrders)
        return stored.value

    async def copy_held_orders(self, account: AccountRef, held: HeldOrders) -> bool:
        body = wire.encode(held)
        if len(body) + HEADER_ROOM > self.connection.max_payload:
            raise NatsUnavailable(f"The account's open orders take {len(body):,} bytes. Raise NATS's `max_payload`.")
        for _ in range(WRITE_TRIES):
            revision, earlier = await self._get(self._names.plans, _key_of(account), HeldOrders)
            if earlier is not None and earlier.version >= held.version:
                return False
            if await self._set(self._names.plans, _key_of(account), body, revision):
                return True
        raise NatsUnavailable("Others kept changing the copy of the account's plans.")

    async def plans_created(self) -> datetime | None:
        """When the bucket of those copies was created. It changes if NATS loses the bucket."""
        return (await layout.ensure(self.connection, layout.stream_of(self._names.plans))).created

    async def refresh(self, account_id: str, request: RefreshRequest, timeout: float) -> RefreshResult:
        try:
            body = await self.connection.request(self._names.refresh(account_id), wire.encode(request), timeout=timeout)
        except NoAnswer:
            return NoReply.TIMED_OUT
        return read_refresh_reply(body)

    async def keep_warm(self, account_id: str) -> None:
        await self.connection.send(self._names.refresh(account_id))

    async def serve_refresh(self, account_id: str, handler: RefreshHandler) -> None:
        async def on_request(message: Msg) -> None:
            await handler(message.data, message.reply)

        await self.connection.subscribe(self._names.refresh(account_id), self._names.workers, on_request)

    async def stop_serving_refresh(self, account_id: str) -> None:
        await self.connection.unsubscribe(self._names.refresh(account_id))

    async def reply(self, subject: str, body: bytes = b"") -> None:
        await self.connection.send(subject, body)

    async def _last(self, bucket: str, key: str) -> messages.Message | None:
        subject = layout.subject_of(bucket, key)
        return await messages.last(self.connection, layout.stream_of(bucket), subject, messages.Message)

    async def _get(self, bucket: str, key: str, kind: type[T]) -> Stored[T]:
        message = await self._last(bucket, key)
        if message is None:
            return Stored(0, None)
        return Stored(message.seq, _readable(message.data, kind))

    async def _set(self, bucket: str, key: str, body: bytes, revision: int | None) -> bool:
        """With a `revision`, the key is written only if it still has that one."""
        headers = None if revision is None else {"Nats-Expected-Last-Subject-Sequence": str(revision)}
        subject = layout.subject_to_write(self.connection.options, bucket, key)
        return await messages.put(self.connection, layout.stream_of(bucket), subject, body, headers)


def _key_of(account: AccountRef) -> str:
    return f"{account.backend}_{account_key(account.account_id)}"


def _readable(data: bytes, kind: type[T]) -> T | None:
    try:
        return wire.decode(data, kind)
    except msgspec.DecodeError:
        return None
