"""A trade: call the backend once, store the event, return."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from backends.protocol import TradingBackend
from portfolio import metrics
from portfolio.deadline import Deadline
from portfolio.publisher import EventPublisher
from portfolio.results import TradeAnswer, TradeResult
from runtime.tasks import BackgroundTasks
from schemas.errors import Failure
from schemas.events import Event, account_changed, trade_event
from schemas.orders import Order
from schemas.rules.announcements import announcements
from schemas.times import Clock, UtcTime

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

Send = Callable[[float], Awaitable[TradeAnswer]]
"""Sends one request to the backend, and waits that many seconds for its answer."""


class TradeSender:
    """Sends plans, confirms and cancels. Each runs to its end, even if its caller cancels the call or hangs up."""

    def __init__(self, publisher: EventPublisher, clock: Clock) -> None:
        self._publisher = publisher
        self._clock = clock
        self._in_flight = BackgroundTasks()

    async def plan(self, account_id: str, backend: TradingBackend, order: Order, deadline: Deadline) -> TradeResult:
        return await self._trade(account_id, partial(backend.plan, order), PLAN_ADVICE, deadline)

    async def confirm(self, account_id: str, backend: TradingBackend, trade_id: str, deadline: Deadline) -> TradeResult:
        return await self._trade(account_id, partial(backend.confirm, trade_id), EXECUTE_ADVICE, deadline)

    async def cancel(self, account_id: str, backend: TradingBackend, trade_id: str, deadline: Deadline) -> TradeResult:
        return await self._trade(account_id, partial(backend.cancel, trade_id), EXECUTE_ADVICE, deadline)

    async def drain(self) -> None:
        while self._in_flight:  # a trade that ends may start a second announcement
            await self._in_flight.wait()

    async def _trade(self, account_id: str, send: Send, advice: str, deadline: Deadline) -> TradeResult:
        task = self._in_flight.start(self._send_and_announce(account_id, send, advice, deadline))
        task.add_done_callback(_mark_failure_seen)
        return await asyncio.shield(task)

    async def _send_and_announce(self, account_id: str, send: Send, advice: str, deadline: Deadline) -> TradeResult:
        time_for_event = min(1, (deadline.at - deadline.began) / 5)
        time_for_backend = deadline.left() - time_for_event
        if time_for_backend <= 0:
            raise Failure("backend_unavailable", "No time was left to send the trade. Nothing was sent. Try again.")
        try:
            answer = await send(time_for_backend)
        except Failure as failure:
            metrics.note_trade(failure.code)
            if failure.code == "bad_backend_reply":  # a faulty plan was cancelled, and a snapshot may have seen it
                await self._announce_change(account_id, failure.code, time_for_event)
            if failure.code != "outcome_unknown":
                raise
            self._in_flight.start(self._announce_unknown_outcome_again(account_id))
            await self._announce_change(account_id, failure.code, time_for_event)
            raise Failure("outcome_unknown", f"{failure} {advice}") from None
        metrics.note_trade(answer.status)
        events = _events_of(answer, account_id, UtcTime.at(self._clock()))
        stored = [await self._publisher.publish(event, deadline.left()) for event in events]
        return TradeResult(answer, announced=all(stored))

    async def _announce_change(self, account_id: str, reason: str, timeout: float) -> None:
        event = account_changed(account_id, reason, source=SOURCE, time=UtcTime.at(self._clock()))
        await self._publisher.publish(event, timeout)

    async def _announce_unknown_outcome_again(self, account_id: str) -> None:
        await asyncio.sleep(ANNOUNCE_AGAIN_AFTER)
        await self._announce_change(account_id, "outcome_unknown", timeout=1)


def _mark_failure_seen(task: asyncio.Task[Any]) -> None:
    """The caller may be gone, and asyncio would then log the backend's refusal as an error that nobody handled."""
    if not task.cancelled():
        task.exception()


def _events_of(answer: TradeAnswer, account_id: str, now: UtcTime) -> list[Event]:
    events = []
    for step, data, time in announcements(answer):
        events.append(trade_event(step, account_id, data, source=SOURCE, time=time or now))
    return events
