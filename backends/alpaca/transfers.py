"""The day's gain at Alpaca: the change in equity since the last close, less what was transferred in and out.

Transfers take a request of their own. It is made at the first rebuild of a day, and after that only when cash or
holdings have changed without a trade.
"""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

from backends.alpaca.activities import ACTIVITIES_PER_PAGE, Activity, activities_since
from backends.alpaca.client import AlpacaClient
from backends.alpaca.untraded import Observation, UntradedChanges
from backends.brokerage import calendar
from backends.brokerage.rows import Row
from schemas.errors import Failure, printable
from schemas.instruments import Instrument
from schemas.rules.assembly import total
from schemas.snapshot import Notice, Position, Trade
from schemas.times import NEW_YORK, Clock, NewYorkTime

TIMEOUT = 2.0
"""Seconds after which a snapshot does without `day_pl`, rather than wait longer for the transfers."""


class DayPl(NamedTuple):
    """The account's gain or loss today, and any doubts about it."""

    amount: Decimal | None
    warnings: Sequence[Notice] = ()
    transferred: Collection[Instrument] = ()
    """The keys of the securities that came or went today."""


@dataclass
class _Day:
    """What is known of the time since one close."""

    close: datetime
    untraded: UntradedChanges
    activities: list[Activity]
    must_ask: bool = False
    """Stays true until the activities have been read again and explain what has moved."""

    def note(self, activities: list[Activity]) -> None:
        known = {activity.id for activity in self.activities}
        new = [activity for activity in activities if activity.id not in known]
        cash = _cash_of(activities) - _cash_of(self.activities)
        self.untraded.explain(cash, [activity.key for activity in new if activity.key])
        self.activities = activities
        self.must_ask = self.untraded.look_like_a_transfer


class Transfers:
    """Keeps one account's transfers of the day, and takes them out of its change in equity."""

    def __init__(self, client: AlpacaClient, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._day: _Day | None = None
        self._observed_on: date | None = None
        """The day of the last observation, or None while a day's first request for transfers has not succeeded."""
        self._lock = asyncio.Lock()
        """Rebuilds may overlap, and each must be compared with the one before it."""

    @property
    def cost(self) -> int:
        """The requests that the next observation is known to need."""
        if self._observed_on != self._today():
            return 1
        if self._day and self._day.must_ask:
            return 1 + len(self._day.activities) // ACTIVITIES_PER_PAGE
        return 0

    async def day_pl(
        self, account: Row, cash: Decimal, positions: Sequence[Position], trades: Sequence[Trade] | None
    ) -> DayPl:
        """`trades` are the newest fills, if they have been read. A failure here costs only the figure itself."""
        equity = account.number("equity")
        last_equity = account.number("last_equity")
        if equity is None or not last_equity:  # an account that was first funded today has a `last_equity` of 0
            self._day = None
            self._observed_on = self._today()
            return DayPl(None)
        try:
            async with asyncio.timeout(TIMEOUT), self._lock:
                day = await self._follow(self._last_close(account), Observation(cash, positions, trades))
        except TimeoutError:
            return DayPl(None, [_doubt(f"`day_pl` is null: Alpaca did not list today's transfers in {TIMEOUT:g} s.")])
        except Failure as failure:
            return DayPl(None, [_doubt(f"`day_pl` is null, because today's transfers cannot be read. {failure}")])
        self._observed_on = self._today()
        return _less_transfers(equity - last_equity, day, positions)

    async def _follow(self, close: datetime, observation: Observation) -> _Day:
        """The activities are asked for after the balances, so that they can list every transfer which those hold."""
        day = self._day
        if not (day and day.close == close and day.untraded.can_follow(observation)):
            self._observed_on = None
            self._day = _Day(close, UntradedChanges(observation), await activities_since(self._client, close))
            return self._day
        if day.untraded.follow(observation):
            day.must_ask = True
        if day.must_ask:
            day.note(await activities_since(self._client, close))
        return day

    def _last_close(self, account: Row) -> datetime:
        """The time of `last_equity`. Alpaca closes its books during the night, and says which day it has reached."""
        day = account.day("balance_asof") or calendar.previous_trading_day(self._today())
        return datetime.combine(day, calendar.CLOSE, NEW_YORK)

    def _today(self) -> date:
        return NewYorkTime.at(self._clock()).date()


def _cash_of(activities: Sequence[Activity]) -> Decimal:
    return sum((activity.cash for activity in activities), Decimal(0))


def _less_transfers(change: Decimal, day: _Day, positions: Sequence[Position]) -> DayPl:
    transfers = [activity for activity in day.activities if activity.is_transfer]
    securities = [transfer for transfer in transfers if transfer.moves_securities]
    transferred = {transfer.key for transfer in securities if transfer.key}
    value = total(transfer.value(positions) for transfer in transfers)
    if value is None:
        return DayPl(None, [_doubt("`day_pl` is null, because the value of a transfer today is unknown.")], transferred)

    warnings = []
    if securities:
        value = round(value, 2)
        warnings.append(_doubt("Securities were transferred today. `day_pl` leaves them out at an estimated value."))
    if any(transfer.day and transfer.day <= day.close.date() for transfer in transfers):
        message = "`day_pl` leaves out a transfer that was made after the last close, but booked on that day."
        warnings.append(_doubt(f"{message} It is off by that amount if Alpaca's closing equity already holds it."))
    if day.untraded.look_like_a_transfer:
        message = f"{_unexplained(day.untraded)}, and Alpaca lists no trade or transfer for that yet."
        warnings.append(_doubt(f"{message} If it is a transfer, `day_pl` wrongly counts it."))
    return DayPl(change - value, warnings, transferred)


def _unexplained(untraded: UntradedChanges) -> str:
    if untraded.quantities:
        return f"The holding of {printable(', '.join(map(str, untraded.quantities)))} has changed"
    return f"Cash has changed by {untraded.cash:+,.2f}"


def _doubt(message: str) -> Notice:
    return Notice("day_pl_uncertain", message)
