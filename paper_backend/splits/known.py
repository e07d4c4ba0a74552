"""What an account knew of prices before a split could have changed them."""

from collections.abc import Collection

from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from paper_backend.repository.fills import FillRepository
from paper_backend.repository.known_prices import KnownPrice, KnownPriceRepository
from schemas.instruments import Instrument


def known_prices(ledger: Ledger, keys: Collection[Instrument], now: float) -> dict[Instrument, KnownPrice]:
    """What is stored, and for those of `keys` that have no row, a first one that is not stored yet."""
    known = KnownPriceRepository(ledger.db).of_account(ledger.account_id)
    return known | first_rows(ledger, [key for key in keys if key not in known], now)


def first_rows(ledger: Ledger, keys: Collection[Instrument], now: float) -> dict[Instrument, KnownPrice]:
    """A holding without a row is from format 1, and its last fill is all that is known of its price."""
    if not keys:
        return {}
    holdings = {holding.instrument.key: holding for holding in ledger.holdings()}
    held = _with_underlyings(holdings)
    rows = {key: KnownPrice(now, None, now) for key in keys if key not in held}
    if len(rows) == len(keys):
        return rows
    opened_at = ledger.account().opened_at.timestamp()
    fills = {fill.ticket.instrument.key: fill for fill in FillRepository(ledger.db).last_of_each(ledger.account_id)}
    for key in held.intersection(keys):
        if key not in holdings:
            rows[key] = KnownPrice(opened_at, None, opened_at)
        elif key in fills:
            rows[key] = KnownPrice(opened_at, fills[key].ticket.price, fills[key].executed_at.timestamp())
        else:
            rows[key] = KnownPrice(opened_at, holdings[key].avg_price, opened_at)
    return rows


def in_use(ledger: Ledger, now: float) -> set[Instrument]:
    """The keys of what is held or ordered, and of their underlyings."""
    held = [holding.instrument.key for holding in ledger.holdings()]
    ordered = [leg.instrument.key for order in OrderBook(ledger).open_orders(now) for leg in order.terms.legs]
    return _with_underlyings([*held, *ordered])


def _with_underlyings(keys: Collection[Instrument]) -> set[Instrument]:
    return {*keys, *(Instrument(key.symbol) for key in keys)}
