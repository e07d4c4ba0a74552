"""A trade: call the backend once, store the event, return."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec

from backends.protocol import TradingBackend
from mcp_gateway import metrics
from mcp_gateway.announcer import Announcer
from portfolio.deadline import Deadline
from schemas import wire
from schemas.errors import Failure
from schemas.events import Event, EventData, account_changed, trade_event
from schemas.times import Clock, UtcTime
from schemas.trading import Cancellation, Execution, Order, Plan

SOURCE = "foliocast/gateway"
ANNOUNCE_AGAIN_AFTER = 3.0
"""A request whose outcome is unknown may still be on its way when the first announcement goes out."""

Answer = Plan | Execution | Cancellation


class Trader:
    def __init__(self, account_id: str, backend: TradingBackend, announcer: Announcer, clock: Clock) -> None:
        self._account_id, self._backend, self._announcer, self._clock = account_id, backend, announcer, clock

    async def plan(self, order: Order, call: Deadline) -> str:
        advice = (
            "The plan may or may not exist. Look in `pending_trades` of portfolio_status before you plan again. "
            "A plan moves no money, and lapses unless it is confirmed."
        )
        return await self._trade(partial(self._backend.plan, order), advice, call)

    async def execute(self, trade_id: str, *, confirm: bool, call: Deadline) -> str:
        advice = (
            "It may or may not have gone through. Do not plan it again. Repeat this execute_trade call, which is "
            "safe, or look for the trade_id in `recent_trades` and `pending_trades` of portfolio_status."
        )
        send = self._backend.confirm if confirm else self._backend.cancel
        return await self._trade(partial(send, trade_id), advice, call)

    async def _trade(self, send: Callable[[float], Awaitable[Answer]], advice: str, call: Deadline) -> str:
        return await asyncio.shield(self._announcer.carry_on(self._send_and_announce(send, advice, call)))

    async def _send_and_announce(self, send: Callable[[float], Awaitable[Answer]], advice: str, call: Deadline) -> str:
        for_the_event = min(1, (call.at - call.began) / 5)
        if (timeout := call.at - self._clock() - for_the_event) <= 0:
            raise Failure("backend_unavailable", "No time was left to send the trade. Nothing was sent. Try again.")
        try:
            answer = await send(timeout)
        except Failure as failure:
            metrics.TRADES.labels(failure.code).inc()
            if failure.code != "outcome_unknown":
                raise
            self._announcer.carry_on(self._announce_doubt(after=ANNOUNCE_AGAIN_AFTER, timeout=1))
            await self._announce_doubt(after=0, timeout=for_the_event)
            raise Failure("outcome_unknown", f"{failure} {advice}") from None
        metrics.TRADES.labels(answer.status).inc()
        text = wire.encode(answer)
        if not await self._announcer.announce(self._event(answer), call.at - self._clock()):
            text = wire.encode({**wire.decode(text, dict[str, msgspec.Raw]), "announced": False})
        return text.decode()

    async def _announce_doubt(self, *, after: float, timeout: float) -> None:
        await asyncio.sleep(after)
        event = account_changed(self._account_id, "outcome_unknown", source=SOURCE, time=UtcTime.at(self._clock()))
        await self._announcer.announce(event, timeout)

    def _event(self, answer: Answer) -> Event:
        event, now = partial(trade_event, account_id=self._account_id, source=SOURCE), UtcTime.at(self._clock())
        if isinstance(answer, Plan):
            return event("planned", data=answer.event_data(), time=now)
        if isinstance(answer, Execution):
            return event("executed", data=answer.event_data(), time=UtcTime.of(answer.executed_at))
        return event("cancelled", data=EventData(trade_id=answer.trade_id), time=answer.cancelled_at or now)
