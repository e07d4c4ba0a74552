"""Which of an export's holdings get a broker's price.

The file's quantity times today's quote is wrong if the stock has split since, or if the ticker means another security
at that broker. So a quote is held against the file's own price, and one that is in doubt is not used.
"""

from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal

from backends.holdings_file.age import FileAge
from backends.holdings_file.export import ExportedHolding
from backends.holdings_file.shared_prices import SharedPrices
from runtime.tasks import together
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.holdings import CENT
from schemas.rules.splits import JUMP, Close, Split, factor_between, likely_split, times, written
from schemas.rules.what_if.position_kinds import has_ticker, is_same_unit
from schemas.symbols import symbol_key

OLDEST_QUOTE = timedelta(days=7)
"""An older one is of something that has stopped trading."""
LOOK_BACK = timedelta(days=7)
"""A file's prices may be from some days before its date, as after a long weekend."""
SAME_SECURITY = 1.15
"""The factor within which the file's price must be of the broker's close on the file's day."""
MAX_CLOSES_REQUESTS = 10
"""Of a file's quotes that are far from its prices, this many get a request for their past closes, largest first."""
_SAME_UNIT = Decimal("0.02")


@dataclass(frozen=True, kw_only=True)
class BrokerPrices:
    """What a broker's prices add to one export."""

    broker: str
    prices: dict[Instrument, Price] = field(default_factory=dict)
    """Those that can be used. Each has a `mark`."""
    doubts: dict[str, str] = field(default_factory=dict)
    """By a symbol's key: why the quotes of the stock and of its options are not used."""
    fetched_at: float | None = None

    def price_of(self, holding: ExportedHolding) -> Price | None:
        return self.prices.get(holding.instrument) if can_be_quoted(holding) else None


def can_be_quoted(holding: ExportedHolding) -> bool:
    """Whether a quote times its quantity would be its value."""
    if holding.kind not in ("stock", "option") or holding.quantity is None or not has_ticker(holding.instrument.symbol):
        return False
    if holding.price is None or holding.value is None:
        return True
    shares = holding.quantity * holding.instrument.multiplier
    if holding.kind == "option":  # Its value may be at its mark, while its price is a past trade's.
        return is_same_unit(holding.value, shares, holding.price)
    rounding = CENT * (1 + abs(shares)) + _SAME_UNIT * abs(holding.value)
    return abs(holding.value - shares * holding.price) <= rounding


def stock_prices_in_file(holdings: tuple[ExportedHolding, ...]) -> dict[str, Decimal]:
    """By each symbol's key. Where a row has only a value, it is the price that this stands for."""
    prices = {}
    for holding in holdings:
        if holding.instrument.is_option or not can_be_quoted(holding):
            continue
        price = holding.price
        if price is None and holding.value and holding.quantity:
            price = round(holding.value / holding.quantity, 6)
        if price is not None and price >= 0:
            prices[symbol_key(holding.instrument.symbol)] = price
    return prices


async def broker_prices(shared: SharedPrices, holdings: tuple[ExportedHolding, ...], age: FileAge) -> BrokerPrices:
    """Raises `Failure` if the broker is down or refuses the login."""
    largest_first = sorted(filter(can_be_quoted, holdings), key=lambda holding: -abs(holding.value or Decimal(0)))
    instruments = dict.fromkeys(each.instrument for each in largest_first if not has_expired(each, age.today))
    kept = await shared.latest(instruments)
    prices = {each: found.price for each, found in kept.items() if found.price and _is_usable(found.price, age.today)}
    doubts = await _doubts(shared, prices, stock_prices_in_file(holdings), age)
    usable = {each: price for each, price in prices.items() if symbol_key(each.symbol) not in doubts}
    fetched_at = min((kept[each].fetched_at.wall for each in usable), default=None)
    return BrokerPrices(broker=shared.feed.name, prices=usable, doubts=doubts, fetched_at=fetched_at)


def has_expired(holding: ExportedHolding, today: date) -> bool:
    expiration = holding.instrument.expiration
    return expiration is not None and expiration < today


def _is_usable(price: Price, today: date) -> bool:
    if price.as_of is not None and today - price.as_of.date() > OLDEST_QUOTE:
        return False
    return price.mark is not None and price.mark > 0


async def _doubts(
    shared: SharedPrices, prices: dict[Instrument, Price], in_file: dict[str, Decimal], age: FileAge
) -> dict[str, str]:
    since = age.day - LOOK_BACK
    marks = {each.symbol: price.mark for each, price in prices.items() if price.mark and not each.is_option}
    reported = await shared.splits({each.symbol for each in prices}, since)
    doubts: dict[str, str] = {}
    # A symbol that is held as shares comes last and so decides, because only shares have two prices to compare.
    for symbol in sorted(reported, key=lambda symbol: symbol in marks):
        key = symbol_key(symbol)
        doubts.pop(key, None)
        for split in reported[symbol]:
            if _is_missing_from_file(split, in_file.get(key), marks.get(symbol), age):
                doubts[key] = f"{symbol} split {written(split.ratio)} on {split.ex_date}"

    unexplained = {symbol: mark for symbol, mark in marks.items() if symbol_key(symbol) not in doubts}
    far = [symbol for symbol, mark in unexplained.items() if _is_far(in_file.get(symbol_key(symbol)), mark)]
    to_check = far[:MAX_CLOSES_REQUESTS]
    pasts = await together(*(shared.closes(symbol, since) for symbol in to_check))
    closes = dict(zip(to_check, pasts, strict=True))
    for symbol in far:
        then = Close(age.day, in_file[symbol_key(symbol)])
        now = Close(age.today, marks[symbol])
        if not _really_moved(then, closes.get(symbol, []), now, reports_splits=symbol in reported):
            # The quote itself is left out, because subscribers are told of each change of a warning.
            side = "above" if now.price > then.price else "below"
            doubts[symbol_key(symbol)] = f"{symbol} is quoted far {side} the file's {then.price:,f}"
    return doubts


def _is_far(in_file: Decimal | None, mark: Decimal) -> bool:
    return in_file is not None and (in_file == 0 or factor_between(in_file, mark) >= JUMP)


def _is_missing_from_file(split: Split, in_file: Decimal | None, mark: Decimal | None, age: FileAge) -> bool:
    """For a split on the file's day or just before, only the prices can tell."""
    if split.ex_date > age.today:
        return False
    if split.ex_date > age.day:
        return True
    if not in_file or not mark:
        return split.ex_date == age.day
    return factor_between(in_file, times(mark, split.ratio)) < factor_between(in_file, mark)


def _really_moved(then: Close, closes: list[Close], now: Close, *, reports_splits: bool) -> bool:
    """Whether the broker's closes lead from the file's price to the quote, with no step that looks like a split."""
    around_then = [close for close in closes if close.day <= then.day][-2:]
    if not then.price or all(factor_between(close.price, then.price) > SAME_SECURITY for close in around_then):
        return False
    later = [close for close in closes if then.day < close.day < now.day]
    return likely_split([then, *later, now], is_denied=reports_splits) is None
