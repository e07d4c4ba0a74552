"""The prices that it takes to judge an order."""

from collections.abc import Iterable

from msgspec.structs import replace

from paper_backend.ledger import Ledger
from paper_backend.prices import PriceSource
from paper_backend.quote_age import quoted_before
from schemas.instruments import Instrument
from schemas.rules.matching import Prices


def short_stocks(ledger: Ledger) -> list[Instrument]:
    """What the account's buying power depends on the price of."""
    return [instrument for instrument in ledger.shorts() if not instrument.is_option]


async def fetch(source: PriceSource, instruments: Iterable[Instrument]) -> Prices:
    """Raises `Failure` if the source cannot be asked."""
    wanted = set(instruments)
    if not wanted:
        return {}
    return {instrument.key: price for instrument, price in (await source.prices(wanted)).items()}


def fillable(prices: Prices, source: PriceSource, now: float) -> Prices:
    """The prices, without any bid or ask at which nobody could trade now. Those still value a position."""
    is_open = source.session(now) == "OPEN"
    opened_at = source.session_began(now)
    return {
        key: price if is_open and not quoted_before(price, opened_at) else replace(price, bid=None, ask=None)
        for key, price in prices.items()
    }


def with_underlyings(instruments: Iterable[Instrument]) -> dict[Instrument, Instrument]:
    """By key. A stock's own spelling wins over an option's, because the source is known to have a price for it."""
    wanted = {instrument.key: instrument for instrument in instruments}
    underlyings = [Instrument(option.symbol) for option in wanted.values() if option.is_option]
    return {stock.key: stock for stock in underlyings} | wanted
