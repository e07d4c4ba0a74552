"""Sending the messages in the database's outbox, each at least once."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection

from database import accounts, outbox
from database.access import Database, Work
from database.orders import rows
from database.outbox import Claimed, Waiting
from runtime.backoff import Backoff
from runtime.notifier import NotifyUrl, NotSent
from schemas.errors import DatabaseUnavailable, NatsUnavailable
from schemas.events import CONTENT_TYPE
from schemas.names import account_key
from schemas.rules.gate import approval
from schemas.times import Clock, UtcTime
from snapshot_store import NatsConnection
from snapshot_store.publishing import publish_confirmed
from worker import metrics

log = logging.getLogger(__name__)

CLAIM_SECONDS = 6.0
"""How soon after a worker's death another sends the message that it was sending."""
EXTEND_CLAIM_EVERY = 2.0
GIVE_UP_AFTER = 24 * 3600
"""Counted from a message's first failure, so one that waited for a stopped worker still has all its tries."""
NATS_BACKOFF = Backoff(first=1, longest=15)
URL_BACKOFF = Backoff(first=1, longest=300)
RECORD_AGAIN_AFTER = 1.0
TITLE = "foliocast"


class _Destination(NamedTuple):
    send: Callable[[Waiting, bytes], Awaitable[None]]
    backoff: Backoff


class OutboxSender:
    """Each destination gets its messages one at a time, and waits for no other destination."""

    def __init__(
        self,
        database: Database,
        connection: NatsConnection,
        urls: Sequence[NotifyUrl],
        clock: Clock,
        on_change: Callable[[], None],
    ) -> None:
        """`on_change` is called when the outbox is worth reading again."""
        self._database = database
        self._connection = connection
        self._clock = clock
        self._on_change = on_change
        self._digests = [url.digest for url in urls]
        self._destinations = {url.digest: _Destination(partial(_notify, url), URL_BACKOFF) for url in urls}
        self._destinations[outbox.ALERTS_SUBJECT] = _Destination(self._publish_alert, NATS_BACKOFF)
        # By destination: the task that is working through its messages, or last did.
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def can_send(self, message: Waiting) -> bool:
        return message.destination == outbox.EVERY_URL or message.destination in self._destinations

    def send_due(self, messages: Sequence[Waiting]) -> None:
        """Begin to send those that are due, unless their destination is busy. Each must pass `can_send`."""
        now = self._clock()
        due: dict[str, list[Waiting]] = {}
        for message in messages:
            wait = message.due_at.timestamp() - now
            if wait <= 0 or wait > 2 * URL_BACKOFF.longest:  # a longer wait means that the clock was set back
                due.setdefault(message.destination, []).append(message)
        for destination, its_messages in due.items():
            task = self._tasks.get(destination)
            if task is None or task.done():
                self._tasks[destination] = asyncio.create_task(self._send_each(its_messages))

    def stop(self) -> None:
        """A message that was being sent is sent again, once its claim has lapsed."""
        for task in self._tasks.values():
            task.cancel()

    async def _send_each(self, messages: list[Waiting]) -> None:
        try:
            for message in messages:
                if message.destination == outbox.EVERY_URL:
                    await self._database.write(partial(outbox.readdress, message=message, destinations=self._digests))
                    self._on_change()
                else:
                    await self._send(message)
        except DatabaseUnavailable as error:
            log.warning("Messages wait for the database. %s", error)
        except Exception:
            log.exception("Sending a message hit a bug.")

    async def _send(self, message: Waiting) -> None:
        claimed = await self._database.write(partial(self._claim, message))
        if claimed is None:
            return
        try:
            await self._send_while_claimed(message, claimed.body)
        except (NatsUnavailable, NotSent) as error:
            await self._note_failure(message, claimed, error)
        else:
            _count(message, "sent")
            await self._record(partial(outbox.remove, message=message))

    def _claim(self, message: Waiting, connection: Connection) -> Claimed | None:
        """None if another worker has it, or if it is no longer true."""
        if _is_outdated(connection, message, self._in(0)):
            outbox.remove(connection, message)
            return None
        return outbox.claim(connection, message, self._in(CLAIM_SECONDS))

    async def _send_while_claimed(self, message: Waiting, body: bytes) -> None:
        sending = asyncio.ensure_future(self._destinations[message.destination].send(message, body))
        try:
            while True:
                await asyncio.wait([sending], timeout=EXTEND_CLAIM_EVERY)
                if sending.done():
                    return sending.result()
                extend = partial(outbox.extend_claim, message=message, until=self._in(CLAIM_SECONDS))
                with contextlib.suppress(DatabaseUnavailable):
                    await self._database.write(extend)
        finally:
            sending.cancel()

    async def _note_failure(self, message: Waiting, claimed: Claimed, error: Exception) -> None:
        extra = {"fields": {"account": message.account.account_id}}
        since = claimed.failing_since or self._in(0)
        if self._clock() - since.timestamp() >= GIVE_UP_AFTER:
            log.error("Gave up sending the event %s, after a day of tries. %s", message.event_id, error, extra=extra)
            _count(message, "dropped")
            await self._record(partial(outbox.remove, message=message))
            return
        log.warning("The event %s will be sent again. %s", message.event_id, error, extra=extra)
        _count(message, "failed")
        failures = claimed.failures + 1
        due_at = self._in(self._destinations[message.destination].backoff.pause(failures))
        await self._record(partial(outbox.retry_later, message=message, failures=failures, since=since, due_at=due_at))

    async def _record(self, outcome: Work[None]) -> None:
        """However long the database is away, since otherwise a message that has arrived would be sent again."""
        while True:
            with contextlib.suppress(DatabaseUnavailable):
                return await self._database.write(outcome)
            await asyncio.sleep(RECORD_AGAIN_AFTER)

    async def _publish_alert(self, message: Waiting, body: bytes) -> None:
        account_id = message.account.account_id
        headers = {"Content-Type": CONTENT_TYPE, "Nats-Msg-Id": f"{account_key(account_id)}:{message.event_id}"}
        await publish_confirmed(self._connection, self._connection.options.names.alerts(account_id), body, headers)

    def _in(self, seconds: float) -> UtcTime:
        return UtcTime.at(self._clock() + seconds)


def _is_outdated(connection: Connection, message: Waiting, now: UtcTime) -> bool:
    """Whether it asks for the approval of an order that has since been decided or cancelled, or has lapsed."""
    notified = approval.notified_order(message.event_id)
    if notified is None:
        return False
    trade_id, asked_at = notified
    order = rows.find(connection, accounts.find(connection, message.account) or accounts.NO_ACCOUNT, trade_id)
    return order is None or not approval.waits_since(order, asked_at, now)


def _count(message: Waiting, outcome: str) -> None:
    metrics.DELIVERIES.labels("nats" if message.destination == outbox.ALERTS_SUBJECT else "url", outcome).inc()


async def _notify(url: NotifyUrl, message: Waiting, body: bytes) -> None:
    await url.send(TITLE, body.decode())
