"""What every trade has in common: it runs to its end, asks its backend once, and is announced before it is answered."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from backends.protocol import TradingBackend
from portfolio import metrics
from portfolio.deadline import Deadline
from portfolio.publisher import EventPublisher
from portfolio.results import TradeAnswer, TradeResult
from runtime.tasks import BackgroundTasks
from schemas.errors import Failure
from schemas.events import account_changed, trade_event
from schemas.orders import Order
from schemas.rules.announcements import Announcement, announcements
from schemas.rules.gate.wording import order_text
from schemas.times import Clock, UtcTime

log = logging.getLogger(__name__)

T = TypeVar("T")

SOURCE = "foliocast/gateway"
ANNOUNCE_AGAIN_AFTER = 3.0
"""A request whose outcome is unknown may still be on its way when the first announcement goes out."""

# What a caller is told to do when the outcome is unknown.
PLAN_ADVICE = (
    "The plan may or may not exist. Look in `pending_trades` of portfolio_status before you plan again. "
    "A plan moves no money, and lapses unless it is confirmed."
)
EXECUTE_ADVICE = (
    "It may or may not have gone through. Do not plan it again. Repeat this execute_trade call, which is "
    "safe, or look for the trade_id in `recent_trades` and `pending_trades` of portfolio_status."
)

Send = Callable[[float], Awaitable[T]]
"""Sends one request to the backend, and waits that many seconds for its answer."""


class TradeSender:
    """One process's trades in flight, and their events."""

    def __init__(self, publisher: EventPublisher, clock: Clock) -> None:
        self._publisher = publisher
        self._clock = clock
        self._in_flight = BackgroundTasks()

    async def to_its_end(self, trade: Coroutine[Any, Any, TradeResult]) -> TradeResult:
        """Run it even if its caller cancels the call or hangs up."""
        task = self._in_flight.start(_counted(trade))
        task.add_done_callback(_mark_failure_seen)
        return await asyncio.shield(task)

    async def send(self, account_id: str, send: Send[T], advice: str, deadline: Deadline) -> T:
        """A request that may change the account. If it fails and still may have, that is announced."""
        timeout = backend_seconds(deadline)
        if timeout <= 0:
            raise no_time_left()
        try:
            return await send(timeout)
        except Failure as failure:
            if failure.code == "bad_backend_reply":  # a faulty plan was cancelled, and a snapshot may have seen it
                await self.announce_change(account_id, failure.code, _event_seconds(deadline))
            if failure.code != "outcome_unknown":
                raise
            self._in_flight.start(self._announce_unknown_outcome_again(account_id))
            await self.announce_change(account_id, failure.code, _event_seconds(deadline))
            raise Failure("outcome_unknown", f"{failure} {advice}") from None

    async def announce(self, account_id: str, steps: Iterable[Announcement], deadline: Deadline) -> bool:
        """Whether all of their events were stored in time."""
        now = UtcTime.at(self._clock())
        events = [trade_event(step, account_id, data, source=SOURCE, time=time or now) for step, data, time in steps]
        stored = [await self._publisher.publish(event, deadline.left()) for event in events]
        return all(stored)

    async def announce_change(self, account_id: str, reason: str, timeout: float, event_id: str | None = None) -> bool:
        """Of several events with one `event_id`, the stream keeps the first."""
        event = account_changed(account_id, reason, source=SOURCE, time=UtcTime.at(self._clock()))
        return await self._publisher.publish(replace(event, id=event_id or event.id), timeout)

    async def drain(self) -> None:
        while self._in_flight:  # a trade that ends may start a second announcement
            await self._in_flight.wait()

    async def _announce_unknown_outcome_again(self, account_id: str) -> None:
        await asyncio.sleep(ANNOUNCE_AGAIN_AFTER)
        await self.announce_change(account_id, "outcome_unknown", timeout=1)


class UngatedTrader:
    """Trading with no database, and so with no rules: each call goes to the platform, and leaves a line in the log."""

    def __init__(self, backend: TradingBackend, sender: TradeSender) -> None:
        self._backend = backend
        self._sender = sender

    async def plan(self, account_id: str, order: Order, by: str, deadline: Deadline) -> TradeResult:
        send = partial(self._backend.plan, order)
        return await self._trade(account_id, send, PLAN_ADVICE, f"Plan: {order_text(order)}", by, deadline)

    async def confirm(self, account_id: str, trade_id: str, by: str, deadline: Deadline) -> TradeResult:
        send = partial(self._backend.confirm, trade_id)
        return await self._trade(account_id, send, EXECUTE_ADVICE, f"Confirm {trade_id}", by, deadline)

    async def cancel(self, account_id: str, trade_id: str, by: str, deadline: Deadline) -> TradeResult:
        send = partial(self._backend.cancel, trade_id)
        return await self._trade(account_id, send, EXECUTE_ADVICE, f"Cancel {trade_id}", by, deadline)

    async def _trade(
        self, account_id: str, send: Send[TradeAnswer], advice: str, request: str, by: str, deadline: Deadline
    ) -> TradeResult:
        fields = {"account": account_id, "by": by}
        try:
            answer = await self._sender.send(account_id, send, advice, deadline)
        except Failure as failure:
            log.info("%s.", request, extra={"fields": {**fields, "outcome": failure.code}})
            raise
        log.info("%s.", request, extra={"fields": {**fields, "trade_id": answer.trade_id, "outcome": answer.status}})
        return TradeResult(answer, await self._sender.announce(account_id, announcements(answer), deadline))


def backend_seconds(deadline: Deadline) -> float:
    """What is left for a request to the backend, if there is still to be time for its event."""
    return deadline.left() - _event_seconds(deadline)


def no_time_left() -> Failure:
    return Failure("backend_unavailable", "No time was left to send the trade. Nothing was sent. Try again.")


def _event_seconds(deadline: Deadline) -> float:
    return min(1, (deadline.at - deadline.began) / 5)


async def _counted(trade: Coroutine[Any, Any, TradeResult]) -> TradeResult:
    try:
        result = await trade
    except Failure as failure:
        metrics.note_trade(failure.code)
        raise
    metrics.note_trade(result.answer.status)
    return result


def _mark_failure_seen(task: asyncio.Task[Any]) -> None:
    """The caller may be gone, and asyncio would then log the backend's refusal as an error that nobody handled."""
    if not task.cancelled():
        task.exception()
