"""One account's recorded prices, and its clock."""

import contextlib
import copy
from collections import ChainMap
from collections.abc import Collection, Iterator, Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from foliocast.playback import market_data, option_prices
from foliocast.recordings.contents import PriceChange
from paper_backend.repository.accounts import PriceKind
from paper_backend.simulated.hours import SimulatedHours, next_midnight
from schemas.instruments import Instrument
from schemas.market import Chain, ChainRequest, Price, Quote
from schemas.rules.option_model import Moment
from schemas.times import NewYorkTime


class _Mark(NamedTuple):
    """The last that is known of one instrument's price."""

    recorded: PriceChange
    at: float
    underlying_price: Decimal | None
    """Of an option, if its underlying had one at that time."""
    first_price: Decimal
    previous_close: Decimal | None
    day_ends: float
    """Until when `previous_close` holds. After that it follows from the recorded price."""
    is_quoted: bool
    """Whether this price is from a `price.changed` line, and not from a trade or the account's opening."""
    was_ever_quoted: bool


class RecordedMarket(SimulatedHours):
    """The `PriceSource` of a played account. Its bid and its ask are one price, and its clock moves only when told."""

    name = "recorded"
    kind: PriceKind = "simulated"
    timeline = None

    def __init__(self, now: float) -> None:
        self.now = now
        self._day_ends = next_midnight(now)
        self._marks: ChainMap[Instrument, _Mark] = ChainMap()
        """By the instrument's key. A change that may be undone is in a layer of its own."""
        self._closed_at = now
        """The moment of the previous day at which an option with an `iv` got its closing price."""
        self.has_quotes = False
        """Whether it has had a `price.changed` line."""

    def clock(self) -> float:
        return self.now

    @property
    def today(self) -> date:
        return NewYorkTime.at(self.now).date()

    def advance(self, to: float) -> None:
        """The clock never goes back. A day closes where the clock last stood, or at 16:00 if the clock skipped it."""
        if to >= self._day_ends:
            self._day_ends = next_midnight(to)
            yesterday = NewYorkTime.at(to).date() - timedelta(days=1)
            self._closed_at = self.now if self.today == yesterday else self.expires_at(yesterday)
        self.now = max(self.now, to)

    def restart_at(self, now: float) -> None:
        """Set the clock, even back, as if all that is known had been recorded at that time."""
        self.now = now
        self._day_ends = next_midnight(now)
        for key, mark in list(self._marks.items()):
            self._marks[key] = mark._replace(at=now, day_ends=self._day_ends)

    def copy(self) -> "RecordedMarket":
        other = copy.copy(self)
        other._marks = ChainMap(dict(self._marks))
        return other

    def seen_at(self, now: float) -> "RecordedMarket":
        """This market if nothing but its clock moved on. It shares the prices, so it is only for reading."""
        other = copy.copy(self)
        other.advance(now)
        return other

    @contextlib.contextmanager
    def tentatively(self, *, keep: bool = True) -> Iterator[None]:
        """What the block changes is undone if it raises, and without `keep` in any case."""
        before = self.now, self._day_ends, self._closed_at, self.has_quotes
        self._marks.maps.insert(0, {})
        try:
            yield
        except BaseException:
            keep = False
            raise
        finally:
            changes = self._marks.maps.pop(0)
            if keep:
                self._marks.maps[0].update(changes)
            else:
                self.now, self._day_ends, self._closed_at, self.has_quotes = before

    def open(self, instrument: Instrument, price: Decimal) -> None:
        """The price of a position that the account opens with, from which its first `day_pl` counts."""
        self.note_trade(instrument, price)
        self._marks[instrument.key] = self._marks[instrument.key]._replace(previous_close=price)

    def note_trade(self, instrument: Instrument, price: Decimal) -> None:
        """An option keeps its `iv`, and the greeks that a line gave it for as long as those hold."""
        earlier = self._marks.get(instrument.key)
        if earlier is None:
            recorded = PriceChange(price=price, **instrument.fields())
        elif earlier.recorded.iv is None or self._is_current(earlier):
            recorded = replace(earlier.recorded, price=price)
        else:
            recorded = PriceChange(price=price, iv=earlier.recorded.iv, **instrument.fields())
        self._set(recorded, is_quoted=False)

    def quote(self, change: PriceChange) -> None:
        self._set(change, is_quoted=True)
        self.has_quotes = True

    def price_of(self, instrument: Instrument) -> Price | None:
        mark = self._marks.get(instrument.key)
        return None if mark is None else replace(self._price(mark), previous_close=self._previous_close(mark))

    def is_quoted(self, instrument: Instrument) -> bool:
        """Whether its price can reach a resting order. A trade's cannot: it is a bid or an ask, and says not which."""
        mark = self._marks.get(instrument.key)
        return mark is not None and (mark.is_quoted or self._is_priced_anew(mark))

    def has_iv(self, instrument: Instrument) -> bool:
        """Then its price follows the clock and its underlying."""
        mark = self._marks.get(instrument.key)
        return mark is not None and mark.recorded.iv is not None

    def settlement_price(self, symbol: str) -> Decimal | None:
        """None until the underlying has had a `price.changed` line."""
        mark = self._marks.get(Instrument(symbol).key)
        return mark.recorded.price if mark is not None and mark.was_ever_quoted else None

    async def prices(self, instruments: Collection[Instrument]) -> dict[Instrument, Price]:
        prices = {instrument: self.price_of(instrument) for instrument in instruments}
        return {instrument: price for instrument, price in prices.items() if price is not None}

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        prices = await self.prices([Instrument(symbol) for symbol in symbols])
        return {
            stock.symbol: market_data.quote(stock.symbol, price, self.now, self.name) for stock, price in prices.items()
        }

    async def chain(self, request: ChainRequest) -> Chain:
        """It lists the options that have a recorded price."""
        stock = Instrument(request.symbol).key
        options = await self.prices([key for key in self._marks if key.symbol == stock.symbol and key.is_option])
        return market_data.chain(request, self.price_of(stock), options, self.now)

    def _set(self, recorded: PriceChange, *, is_quoted: bool) -> None:
        key = Instrument.of(recorded).key
        earlier = self._marks.get(key)
        underlying = self._marks.get(Instrument(key.symbol)) if key.is_option else None
        self._marks[key] = _Mark(
            recorded=recorded,
            at=self.now,
            underlying_price=None if underlying is None else underlying.recorded.price,
            first_price=recorded.price if earlier is None else earlier.first_price,
            previous_close=None if earlier is None else self._previous_close(earlier),
            day_ends=self._day_ends,
            is_quoted=is_quoted,
            was_ever_quoted=is_quoted or (earlier is not None and earlier.was_ever_quoted),
        )

    def _previous_close(self, mark: _Mark) -> Decimal | None:
        if self.now < mark.day_ends:
            return mark.previous_close
        underlying = self._underlying(mark)
        underlying_close = None if underlying is None else self._previous_close(underlying)
        if mark.recorded.iv is None or underlying is None or underlying_close is None:
            return mark.recorded.price
        close = Moment(self._closed_at, underlying_close)
        return option_prices.at_moment(mark.recorded, _recorded_at(mark, underlying), close).mark

    def _is_current(self, option: _Mark) -> bool:
        """Whether neither the clock nor the underlying has moved since."""
        underlying = self._underlying(option)
        underlying_price = None if underlying is None else underlying.recorded.price
        return option.at == self.now and option.underlying_price == underlying_price

    def _price(self, mark: _Mark) -> Price:
        underlying = self._underlying(mark)
        # Trades alone give no greeks, since they may be days apart. So a recording of format 1 has none.
        if underlying is None or not (mark.was_ever_quoted or underlying.was_ever_quoted):
            return option_prices.as_recorded(mark.recorded)
        now = Moment(self.now, underlying.recorded.price)
        return option_prices.at_moment(mark.recorded, _recorded_at(mark, underlying), now)

    def _is_priced_anew(self, mark: _Mark) -> bool:
        underlying = self._underlying(mark)
        if mark.recorded.iv is None or underlying is None:
            return False
        return _recorded_at(mark, underlying) != Moment(self.now, underlying.recorded.price)

    def _underlying(self, mark: _Mark) -> _Mark | None:
        """None for a stock, and while an option's underlying has no price."""
        if mark.recorded.option_type is None:
            return None
        return self._marks.get(Instrument(mark.recorded.symbol).key)


def _recorded_at(option: _Mark, underlying: _Mark) -> Moment:
    """If the underlying had no price when the option got its own, its first one stands in."""
    return Moment(option.at, underlying.first_price if option.underlying_price is None else option.underlying_price)
