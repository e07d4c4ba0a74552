"""The close at which to settle options that expired before a split."""

import math
from decimal import Decimal

from paper_backend.ledger import Ledger
from paper_backend.prices import NO_PRICE
from paper_backend.quote_age import quoted_before
from paper_backend.real_prices import RealPrices
from paper_backend.repository.positions import Expiry
from paper_backend.repository.splits import SplitRepository, SplitRow
from paper_backend.splits.watch import SplitWatch
from schemas.instruments import Instrument
from schemas.rules.splits import Close, factor_between, likely_ratio, times


async def settling_price(
    ledger: Ledger, source: RealPrices, watch: SplitWatch, expiry: Expiry, now: float
) -> Decimal | None:
    """The close of the shares that the strikes refer to, or None while it is in doubt. May raise `Failure`."""
    close = await source.close(expiry.symbol, expiry.expiration)
    if close is None:
        return None
    stock = Instrument(expiry.symbol)
    prices, doubts = await watch.prices(ledger, source, [stock])
    if doubts:
        return None
    if source.feed.close_is_never_adjusted:
        return close
    later = splits_after(ledger, expiry)
    if later:
        return await _unadjusted(ledger, source, expiry, close, later)
    # Before the open on an ex-date, the history may be adjusted while the quote has yet to show the split.
    price = prices.get(stock.key, NO_PRICE)
    if price.mark and quoted_before(price, source.session_began(now)) and likely_ratio(price.mark, close):
        return None
    return close


def splits_after(ledger: Ledger, expiry: Expiry) -> list[SplitRow]:
    """Those that have been applied to its underlying, earliest first."""
    splits = SplitRepository(ledger.db).of_symbol(ledger.account_id, expiry.symbol)
    return [split for split in splits if split.ex_date > expiry.expiration and split.ratio != 1]


async def _unadjusted(
    ledger: Ledger, source: RealPrices, expiry: Expiry, close: Decimal, later: list[SplitRow]
) -> Decimal | None:
    """Whether the feed has adjusted its history shows on a day for which the account saw the price of an old share."""
    ratio = math.prod((split.ratio for split in later[1:]), start=later[0].ratio)
    seen = later[0].seen_before or _strike_as_a_guide(ledger, expiry)
    if seen is None:
        return None
    in_history = await source.close(expiry.symbol, seen.day)
    if in_history is None:
        return None
    is_adjusted = factor_between(times(in_history, ratio), seen.price) < factor_between(in_history, seen.price)
    return times(close, ratio) if is_adjusted else close


def _strike_as_a_guide(ledger: Ledger, expiry: Expiry) -> Close | None:
    """For an option from format 1 whose underlying was never seen."""
    for holding in ledger.holdings():
        symbol, _, strike, expiration = holding.instrument
        if strike and (symbol, expiration) == (expiry.symbol, expiry.expiration):
            return Close(expiry.expiration, strike)
    return None
