"""`GateCall`: what one plan, confirm or cancel has to work with."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from portfolio.deadline import Deadline
from portfolio.orders import steps
from portfolio.orders.facts import FactReader
from portfolio.orders.records import OrderRecords, Step
from portfolio.trading import Send
from runtime.backoff import Backoff
from schemas.errors import DatabaseUnavailable, Failure, NatsUnavailable
from schemas.held_orders import HeldOrders
from schemas.rules.announcements import Announcement
from schemas.rules.gate.answers import REPEAT_THE_CALL
from schemas.times import UtcTime

if TYPE_CHECKING:
    from portfolio.service import SharedResources

log = logging.getLogger(__name__)

T = TypeVar("T")

LATE_WRITE_BACKOFF = Backoff(first=0.25, longest=10)
MAX_LATE_WRITES = 10_000
NOTES_PATIENCE = 1.0


class NoDatabase(Failure):
    """The database failed or was too slow, before this call sent anything. An earlier call may have."""

    def __init__(self, cause: str) -> None:
        super().__init__("backend_unavailable", f"{cause} No order goes without it. {REPEAT_THE_CALL}")
        self.cause = cause


@dataclass(kw_only=True)
class GateCall:
    """The database, the snapshot and the events of one account, within the deadline of one call."""

    records: OrderRecords
    facts: FactReader
    shared: "SharedResources"
    name: str | None
    """What a person calls the account."""
    deadline: Deadline
    held_changed: bool = False
    """Whether this call has changed what snapshots must show of the gate's own."""

    @property
    def account_id(self) -> str:
        return self.records.account.account_id

    def now(self) -> UtcTime:
        return UtcTime.at(self.shared.clocks.wall())

    async def read(self, step: Step[T]) -> T:
        """Raises `NoDatabase`."""
        async with _database_needed(self.deadline):
            return await self.records.read(step)

    async def write(self, step: Step[T], patience: Deadline | None = None) -> T:
        """Raises `NoDatabase`."""
        async with _database_needed(patience or self.deadline):
            result, held = await self.records.write(step)
        await self._copy(held)
        return result

    async def write_eventually(self, step: Step[T], patience: Deadline | None = None) -> T | None:
        """For what has happened already. None if the database does not take it in time, and trying then goes on."""
        if len(self.shared.late_writes) >= MAX_LATE_WRITES:
            log.error("Too much already waits for the database, so the audit trail will lack a line.")
            return None
        writing = self.shared.late_writes.start(self._write_until_done(step))
        await asyncio.wait([writing], timeout=max(0, (patience or self.deadline.halved().within(1)).left()))
        return writing.result() if writing.done() else None

    @contextlib.asynccontextmanager
    async def refusals_audited(self, trade_id: str | None, what: str) -> AsyncIterator[None]:
        try:
            yield
        except NoDatabase as failure:
            log.warning("%s: %s", what, failure, extra={"fields": {"account": self.account_id}})
            raise
        except Failure as failure:
            refusal = failure
            await self.write_eventually(lambda transaction: steps.note_refusal(transaction, trade_id, what, refusal))
            raise

    async def send(self, send: Send[T], advice: str) -> T:
        return await self.shared.trades.send(self.account_id, send, advice, self.deadline)

    async def announce(self, announcements: Iterable[Announcement]) -> bool:
        """Whether other gateways will show all that this call has done."""
        stored = await self.shared.trades.announce(self.account_id, announcements, self.deadline)
        return stored and not self.shared.workers_lack_a_change(self.account_id)

    async def announce_change(self, event_id: str | None = None) -> bool:
        stored = await self.shared.trades.announce_change(self.account_id, "orders", self.deadline.left(), event_id)
        return stored and not self.shared.workers_lack_a_change(self.account_id)

    async def workers_lack_a_url(self) -> bool:
        """Of this process's FOLIOCAST_NOTIFY, to which only workers send. False if that cannot be told in time."""
        own = self.shared.options.notifies
        if own:
            with contextlib.suppress(NatsUnavailable, TimeoutError):
                async with asyncio.timeout(self.deadline.halved().within(NOTES_PATIENCE).left()):
                    notes = await self.shared.store.read_database_notes()
                return any(notes.nobody_notifies(digest, self.shared.clocks.wall()) for digest in own)
        return False

    async def _write_until_done(self, step: Step[T]) -> T:
        failures = 0
        while True:
            try:
                result, held = await self.records.write(step)
            except DatabaseUnavailable as error:
                log.warning("What has become of an order is stored once the database is back. %s", error)
                failures += 1
                await asyncio.sleep(LATE_WRITE_BACKOFF.pause(failures))
                continue
            await self._copy(held)
            if held is not None and failures:  # the call's own event has gone long ago
                await self.shared.trades.announce_change(self.account_id, "orders", timeout=1)
            return result

    async def _copy(self, held: HeldOrders | None) -> None:
        """Before the event is stored, so that the rebuild which it causes finds the copy."""
        if held is not None:
            assert self.shared.held_orders is not None
            self.held_changed = True
            await self.shared.held_orders.copy(self.records.account, held, self.shared.options.timeout / 10)


@contextlib.asynccontextmanager
async def _database_needed(deadline: Deadline) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(deadline.left()):
            yield
    except TimeoutError:
        raise NoDatabase("The database did not answer in time.") from None
    except DatabaseUnavailable as error:
        raise NoDatabase(str(error)) from None
