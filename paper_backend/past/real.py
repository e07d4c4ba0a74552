"""The past on a broker's prices, of which only stocks' daily closes can be had."""

from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from backends.brokerage import calendar
from paper_backend.caller import Caller
from paper_backend.ledger import Ledger
from paper_backend.past.books import PastBooks, PriceLookup
from paper_backend.past.closes import CloseHistory, DailyCloses, combined_ratio
from paper_backend.past.days import days_from, end_of_day
from paper_backend.past.ledger_walk import LedgerWalk
from paper_backend.real_prices import CLOSE_IS_FINAL_AFTER, RealPrices
from paper_backend.repository.splits import SplitRepository, SplitRow
from paper_backend.splits.days import day_of
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.holdings import PRICE_STEP
from schemas.rules.splits import JUMP, Split, factor_between, times
from schemas.times import Clock, UtcTime

SAME_SHARES_WITHIN = 1.1
"""Where the feed reports no splits, a fill and that day's close must be within this factor, or one may be hidden."""


class _Basis(NamedTuple):
    """The day of a holding's last fill, in whose shares it is counted until a split is applied, and that price."""

    day: date
    price: Decimal | None
    """For a holding that the account opened with, it is the opening price, or None if that was not kept."""


class RealPast:
    """A `Past`, and its `PastMarket`. A stock has a price from each close until the next open, and an option none."""

    def __init__(self, source: RealPrices, clock: Clock) -> None:
        self._source = source
        self._clock = clock
        self._closes = DailyCloses(source.feed, clock)

    def opening(self, caller: Caller) -> LedgerWalk:
        return LedgerWalk(caller.ledger, self)

    def regular_times(self, start: UtcTime) -> Iterator[UtcTime]:
        for day in days_from(start):
            if calendar.is_trading_day(day):
                if _final_at(day) > self._clock():
                    return
                close = UtcTime.of(calendar.closes_at(day))
                if close >= start:
                    yield close
            if end_of_day(day).timestamp() > self._clock():
                return
            yield end_of_day(day)

    async def prices(self, ledger: Ledger, books: PastBooks, at: UtcTime) -> PriceLookup:
        moment = at.timestamp()
        day = _last_closed_day(moment)
        prices: dict[Instrument, Price] = {}
        opened_at = ledger.account().opened_at
        opening_prices = {key: opening.price for key, opening in ledger.opening_prices().items()}
        if at == opened_at and opening_prices:
            prices = {key: Price(bid=None, ask=None, mark=price) for key, price in opening_prices.items()}
            return lambda instrument: prices.get(instrument.key)
        if calendar.session(moment) == "OPEN" or _final_at(day) > self._clock():
            return lambda instrument: None
        opening_day = day_of(opened_at.timestamp())
        bases = {}
        for key, holding in books.holdings.items():
            fill = books.last_fills.get(key)
            if fill is None:
                basis = _Basis(opening_day, opening_prices.get(key))
            else:
                basis = _Basis(day_of(fill.executed_at.timestamp()), fill.ticket.price)
            if not key.is_option and basis.day <= day:
                bases[holding.instrument] = basis
        # From the opening, so that one history serves all of the account's past.
        wanted = {stock.symbol: min(opening_day, basis.day) for stock, basis in bases.items()}
        histories = await self._closes.histories(wanted, fetched_since=_final_at(day))
        applied = SplitRepository(ledger.db).by_symbol(ledger.account_id)
        for stock, basis in bases.items():
            mark = _price_of_a_share(histories[stock.symbol], applied.get(stock.key.symbol, []), basis, day, moment)
            prices[stock.key] = Price(bid=None, ask=None, mark=mark)
        return lambda instrument: prices.get(instrument.key)

    async def prices_at(self, caller: Caller, symbol: str, times: Sequence[UtcTime]) -> list[Decimal | None]:
        now = self._clock()
        final_day = _last_closed_day(now - CLOSE_IS_FINAL_AFTER)
        latest_since = calendar.next_open(_final_at(final_day)).timestamp()
        moments = [min(at.timestamp(), now) for at in times]
        days = {moment: _last_closed_day(moment) for moment in moments if moment < latest_since}
        prices: dict[float, Decimal | None] = {}
        if days:
            # A history from before the open may lack a split that the latest price shows.
            fetched_since = latest_since if latest_since <= now else _final_at(final_day)
            histories = await self._closes.histories({symbol: min(days.values())}, fetched_since)
            for moment, day in days.items():
                prices[moment] = _adjusted_close(histories[symbol], day, day_of(now))
        latest = None
        if max(moments) >= latest_since:
            quotes = await self._source.quotes([symbol])
            latest = quotes[symbol].last if symbol in quotes else None
        return [prices.get(moment, latest) for moment in moments]


def _price_of_a_share(
    history: CloseHistory, applied: Sequence[SplitRow], basis: _Basis, day: date, moment: float
) -> Decimal | None:
    """That day's close for one share as the books counted it at that moment, perhaps before a split was applied."""
    applied = [row for row in applied if row.ratio != 1]
    if any(row.ex_date <= basis.day and row.applied_at > moment for row in applied):
        return None  # the holding is a mixture of old shares and new ones
    splits = _as_splits(applied) if history.reported is None else history.reported
    close = history.paid_on(day, splits)
    if close is None or not _agrees_with_fill(history, splits, basis):
        return None
    happened = [split for split in splits if basis.day < split.ex_date <= day]
    counted = _as_splits([row for row in applied if basis.day < row.ex_date and row.applied_at <= moment])
    return _shortened(times(close, combined_ratio(happened) / combined_ratio(counted)))


def _agrees_with_fill(history: CloseHistory, splits: Sequence[Split], basis: _Basis) -> bool:
    """Whether these splits explain the history. A fill's price is one that no feed can have adjusted."""
    is_reported = history.reported is not None
    if is_reported and not any(split.ex_date > basis.day for split in splits):
        return True
    close = history.paid_on(basis.day, splits)
    if close is None or not basis.price:
        return is_reported
    return factor_between(close, basis.price) < (JUMP if is_reported else SAME_SHARES_WITHIN)


def _adjusted_close(history: CloseHistory, day: date, today: date) -> Decimal | None:
    splits = history.reported or []
    close = history.paid_on(day, splits)
    since = [split for split in splits if day < split.ex_date <= today]
    return None if close is None else _shortened(times(close, 1 / combined_ratio(since)))


def _as_splits(rows: Sequence[SplitRow]) -> list[Split]:
    return [Split(row.symbol, row.ex_date, row.ratio) for row in rows]


def _shortened(price: Decimal) -> Decimal:
    """With at most eight decimals, since dividing by a ratio can give endless digits. No zeros are added."""
    rounded = price.quantize(PRICE_STEP**2)
    return rounded if len(rounded.as_tuple().digits) < len(price.as_tuple().digits) else price


def _last_closed_day(moment: float) -> date:
    day = day_of(moment)
    return day if calendar.closes_at(day).timestamp() <= moment else calendar.previous_trading_day(day)


def _final_at(day: date) -> float:
    return calendar.closes_at(day).timestamp() + CLOSE_IS_FINAL_AFTER
