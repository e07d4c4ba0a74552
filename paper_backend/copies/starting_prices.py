"""The prices at which a copy's holdings start: the file's in the simulated market, and otherwise the broker's."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from paper_backend import order_prices
from paper_backend.copies.original import listed, named
from paper_backend.prices import PriceSource
from paper_backend.repository.copies import Anchors, Lot
from paper_backend.repository.known_prices import KnownPrice
from paper_backend.simulated import SimulatedPrices
from paper_backend.simulated.fitting import LOWEST_PRICE, fit_anchors
from paper_backend.splits.detection import with_price
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.holdings import CENT, cents, worth
from schemas.rules.splits import JUMP, factor_between
from schemas.times import Clock

LotsByKey = Mapping[Instrument, Sequence[Lot]]
"""The rows of each instrument, by its key."""

_CLASS_SEPARATORS = "./-"
_WITH_SHARE_CLASS = re.compile(r"([A-Z]+)[./-]([A-Z]+)")


class StartingPrices(NamedTuple):
    """Prices at the moment `at`. Its mappings are by key."""

    at: float
    marks: dict[Instrument, Decimal]
    why_unpriced: str
    """What to say of an instrument that has no mark."""
    remarks: list[str]
    anchors: Anchors
    spellings: Mapping[Instrument, Instrument]
    """Where the source knows a stock under another spelling than the file's."""
    known_prices: Sequence[tuple[Instrument, KnownPrice]] = ()
    revalued_lines: Collection[int] = ()
    """The rows of which a remark gives both the file's value and the copy's."""


def simulated(positions: LotsByKey, underlying_prices: Mapping[str, Decimal], now: float) -> StartingPrices:
    """No option of the `positions` has expired."""
    targets: dict[Instrument, Decimal | None] = {}
    for key, lots in positions.items():
        price = _price_in_file(lots)
        if key.is_option or price is None or price >= LOWEST_PRICE:
            targets[key] = price
    with_stocks = {Instrument(symbol): price for symbol, price in underlying_prices.items()} | targets
    anchors = fit_anchors(with_stocks, math.floor(now))
    market = SimulatedPrices(lambda: now, anchors=anchors)
    marks = {key: market.mark_at(key, now) for key in targets}

    remarks = []
    without_price = [named(positions[key]) for key, price in targets.items() if price is None]
    if without_price:
        remarks.append(f"With no price in the file, these start at a simulated one: {listed(without_price)}.")
    priced_options = [key for key, price in targets.items() if key.is_option and price is not None]
    for stock in dict.fromkeys(Instrument(option.symbol) for option in priced_options):
        if with_stocks.get(stock) is None:
            level = market.mark_at(stock, now)
            remarks.append(
                f"The file has no price for {stock}. It starts at {level:,f}, to suit its options' prices. "
                "A row for it with a quantity of 0 can give it one."
            )
    revalued_lines: set[int] = set()
    for key, mark in marks.items():
        if targets[key] not in (None, mark):
            remarks.append(_remark_on_price(positions[key], mark))
        else:
            by_line = _remarks_on_values(positions[key], mark)
            remarks += by_line.values()
            revalued_lines.update(by_line)
    return StartingPrices(
        at=now,
        marks=marks,
        why_unpriced="has too low a price to be simulated",
        remarks=remarks,
        anchors=anchors,
        spellings={},
        revalued_lines=revalued_lines,
    )


async def real(positions: LotsByKey, source: PriceSource, clock: Clock) -> StartingPrices:
    """Raises `Failure` if the broker cannot be asked."""
    wanted = order_prices.with_underlyings(lots[0].instrument for lots in positions.values())
    prices = _with_marks(await order_prices.fetch(source, wanted.values()))
    spellings: dict[Instrument, Instrument] = {}
    for separator in _CLASS_SEPARATORS:
        others = _spelled_with(separator, [stock for key, stock in wanted.items() if key not in prices])
        found = _with_marks(await order_prices.fetch(source, others.values()))
        prices |= found
        spellings |= {key: others[key] for key in found}
    now = clock()
    marks = {key: price.mark for key, price in prices.items() if key in positions and price.mark is not None}

    remarks = [f"The holdings start at the prices of {source.name}, and not at the file's."]
    for key, mark in marks.items():
        in_file = _price_in_file(positions[key])
        if not key.is_option and in_file and factor_between(in_file, mark) >= JUMP:
            remarks.append(
                f"{named(positions[key])} is at {mark:,f}, far from the file's {in_file:,f}. "
                "If it has split since the file was made, the copy has the wrong quantity: export the file again."
            )
    # Without these, a cost of years ago would be taken for the last price, and a gain for a split.
    known = [(key, with_price(KnownPrice(now, None, now), price, now)) for key, price in prices.items()]
    return StartingPrices(
        at=now,
        marks=marks,
        why_unpriced=f"has no price at {source.name}",
        remarks=remarks,
        anchors={},
        spellings=spellings,
        known_prices=known,
    )


def _price_in_file(lots: Sequence[Lot]) -> Decimal | None:
    return next((lot.price for lot in lots if lot.price is not None), None)


def _remark_on_price(lots: Sequence[Lot], mark: Decimal) -> str:
    price = _price_in_file(lots)
    return f"{named(lots)} starts at {mark:,f}, the nearest that the simulated market has to the file's {price:,f}."


def _remarks_on_values(lots: Sequence[Lot], mark: Decimal) -> dict[int, str]:
    """By line."""
    remarks = {}
    for lot in lots:
        value = worth(lot.instrument, lot.quantity, mark)
        # Brokers round a row's value in several ways.
        if lot.value is not None and abs(value - cents(lot.value)) > CENT:
            remarks[lot.line] = (
                f"{named([lot])} is worth {value:,} at a price of {mark:,f}, and the file says {cents(lot.value):,}."
            )
    return remarks


def _with_marks(prices: Mapping[Instrument, Price]) -> dict[Instrument, Price]:
    """Only an option can be worth nothing. For a stock, 0 is how some brokers say that they have no price."""
    return {key: price for key, price in prices.items() if price.mark or (key.is_option and price.mark is not None)}


def _spelled_with(separator: str, instruments: Sequence[Instrument]) -> dict[Instrument, Instrument]:
    """By key, the stocks with a share class that this separator gives a new spelling."""
    spellings = {}
    for instrument in instruments:
        parts = _WITH_SHARE_CLASS.fullmatch(instrument.symbol)
        if parts and not instrument.is_option and separator not in instrument.symbol:
            spellings[instrument.key] = Instrument(separator.join(parts.groups()))
    return spellings
