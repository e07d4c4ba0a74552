"""Following the snapshots' bucket through any loss.

nats-py's KV watch stalls after a restart, and for good after a loss of data, because it resumes at a sequence that may
no longer exist. So this makes its own consumer, and at any doubt makes a new one that starts from the present values.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from nats.aio.msg import Msg

from foliocast_client import _requests, _wire
from foliocast_client._connection import Connection, NoResponder
from foliocast_client._errors import NatsUnavailable
from foliocast_client._names import Names
from foliocast_client.structs import Snapshot

log = logging.getLogger("foliocast_client")

CHECK_EVERY = 0.25
HEARTBEAT = 1.0
MAX_SILENT_CHECKS = 10
"""Silence is counted in checks and not in seconds, so that an event loop which was blocked does not cause it."""
REQUEST_TIMEOUT = 2.0
UNUSED_CONSUMER_LASTS = 5.0
NO_STREAM = 10059

_NANOSECONDS = 10**9


class BucketFollower:
    """Passes on each snapshot of one account, or of all. After a loss it repeats the present ones."""

    def __init__(
        self, connection: Connection, names: Names, account_id: str | None, on_snapshot: Callable[[Snapshot], None]
    ) -> None:
        self._connection = connection
        self._names = names
        self._subject = names.snapshots(account_id)
        self._on_snapshot = on_snapshot
        # The last warning, so that it is logged only once. None while the bucket is being followed.
        self._logged_trouble: str | None = None

    async def run(self) -> None:
        """Until it is cancelled. Raises `NatsUnavailable` only if the connection has ended for good."""
        while not self._connection.has_ended:
            try:
                await self._follow_one_consumer()
            except NatsUnavailable as error:
                if str(error) != self._logged_trouble:
                    self._logged_trouble = str(error)
                    log.warning("%s The watch waits, and tries again.", error)
            await asyncio.sleep(CHECK_EVERY)
        raise self._connection.unavailable()

    async def _follow_one_consumer(self) -> None:
        connection = self._connection
        session = connection.session
        await self._check_bucket()
        deliveries = _Deliveries(connection, self._on_entry)
        inbox = connection.client.new_inbox()
        with connection.guarded():
            subscription = await connection.client.subscribe(inbox, cb=deliveries.receive)
        try:
            await self._ask("CONSUMER.CREATE", self._consumer_request(inbox))
            if self._logged_trouble is not None:
                self._logged_trouble = None
                log.info("The watch of %s works again.", self._names.bucket)
            while connection.session == session and deliveries.check():
                await asyncio.sleep(CHECK_EVERY)
        finally:
            # The server then deletes the consumer by itself, for which the client needs no permission.
            with contextlib.suppress(Exception):
                await subscription.unsubscribe()

    async def _check_bucket(self) -> None:
        """nats-server 2.9.10 can crash if it is asked to read a stream that another client is still creating."""
        info = await self._ask("STREAM.INFO", b"")
        if info.created.startswith("0001"):
            raise NatsUnavailable(f"NATS is still creating the bucket {self._names.bucket}.")

    async def _ask(self, operation: str, body: bytes) -> _requests.JetStreamReply:
        names = self._names
        try:
            reply = await _requests.ask_jetstream(self._connection, names.bucket_api(operation), body, REQUEST_TIMEOUT)
        except NoResponder:
            where = f"in the domain {names.domain!r}" if names.domain else "here. Behind a leaf node, name its domain"
            raise NatsUnavailable(f"NATS offers no JetStream {where}.") from None
        if reply.error is None:
            return reply
        if reply.error.err_code == NO_STREAM:
            raise NatsUnavailable(f"There is no bucket {names.bucket}. A worker of that namespace creates it.")
        raise reply.error.refusal()

    def _consumer_request(self, inbox: str) -> bytes:
        config = {
            "deliver_subject": inbox,
            "filter_subject": self._subject,
            "deliver_policy": "last_per_subject",
            "ack_policy": "none",
            "max_deliver": 1,
            "flow_control": True,
            "idle_heartbeat": int(HEARTBEAT * _NANOSECONDS),
            "inactive_threshold": int(UNUSED_CONSUMER_LASTS * _NANOSECONDS),
            "num_replicas": 1,
            "mem_storage": True,
        }
        return _wire.encode({"stream_name": f"KV_{self._names.bucket}", "config": config})

    def _on_entry(self, message: Msg) -> None:
        if not message.data:  # the key was deleted or purged
            return
        try:
            snapshot = Snapshot.from_json(message.data)
            if self._names.snapshots(snapshot.account.account_id) != message.subject:
                raise ValueError("It is another account's")
        except ValueError as error:
            log.warning("The value of %r is not its account's snapshot, and is skipped: %s.", message.subject, error)
            return
        self._on_snapshot(snapshot)


class _Deliveries:
    """What one consumer sends: entries, heartbeats and flow control."""

    def __init__(self, connection: Connection, on_entry: Callable[[Msg], None]) -> None:
        self._connection = connection
        self._on_entry = on_entry
        self._entries = 0
        self._silent_checks = 0
        self._has_lost_some = False

    def check(self) -> bool:
        """Whether the consumer still sends, and all that it sent has arrived. Call it at a steady pace."""
        self._silent_checks += 1
        return self._silent_checks <= MAX_SILENT_CHECKS and not self._has_lost_some

    async def receive(self, message: Msg) -> None:
        self._silent_checks = 0
        headers = message.headers or {}
        if message.reply.startswith("$JS.ACK."):
            self._entries += 1
            self._has_lost_some |= message.metadata.sequence.consumer != self._entries
            self._on_entry(message)
            return
        if "Nats-Last-Consumer" in headers:
            self._has_lost_some |= headers["Nats-Last-Consumer"] != str(self._entries)
        # The server sends no more until it has had an answer to its flow control, which a heartbeat may repeat.
        waits_at = message.reply or headers.get("Nats-Consumer-Stalled")
        if waits_at:
            with contextlib.suppress(NatsUnavailable), self._connection.guarded():
                await self._connection.client.publish(waits_at)
