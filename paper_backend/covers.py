"""Selling what covered a written option, when the account cannot otherwise pay for that option's expiry.

An assignment would take the shares, or use up the long option. Settling in cash leaves them, so without this an account
could hold them on credit, and hold many times its equity by writing calls that are deep in the money.
"""

import bisect
import math
from datetime import date
from decimal import Decimal

from paper_backend import order_checks
from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from paper_backend.order_pricing import new_trade_id
from paper_backend.prices import NO_PRICE
from paper_backend.repository.positions import Expiry
from schemas.instruments import Instrument
from schemas.rules.holdings import Ticket
from schemas.rules.matching import Prices
from schemas.rules.order_terms import OrderTerms
from schemas.symbols import symbol_key


def covers_of(ledger: Ledger, expiry: Expiry) -> list[Instrument]:
    """What may cover the written options of that expiry, and outlasts them: shares first, and then by expiration."""
    holdings = [held for held in ledger.holdings() if held.instrument.key.symbol == symbol_key(expiry.symbol)]
    expiring = [held for held in holdings if held.instrument.expiration == expiry.expiration]
    written_types = {held.instrument.option_type for held in expiring if held.quantity < 0}
    covers = []
    for held in holdings:
        _, option_type, _, expiration = held.instrument
        outlasts = expiration is None or expiration > expiry.expiration
        covered_type = option_type or "call"  # shares cover a call
        if held.quantity > 0 and outlasts and covered_type in written_types:
            covers.append(held.instrument)
    return sorted(covers, key=lambda cover: cover.expiration or date.min)


def sell_covers(book: OrderBook, covers: list[Instrument], floor: Decimal, prices: Prices, now: float) -> None:
    """Sell no more of them than brings the cash beyond all collateral back up to `floor`. One with no price stays."""
    for cover in covers:
        free_cash = book.buying_power(prices, now).free_cash
        price = prices.get(cover.key, NO_PRICE).mark
        if free_cash is None or free_cash >= floor:
            return
        if not price:
            continue
        wanted = math.ceil((floor - free_cash) / (price * cover.multiplier))
        quantity = _most_to_sell(book, cover, wanted, price, now)
        if quantity:
            book.add_fill(_sale(cover, quantity, price), now)


def _most_to_sell(book: OrderBook, cover: Instrument, wanted: int, price: Decimal, now: float) -> int:
    """Up to `wanted`, without what another written option or an open order needs."""
    others = [order.terms for order in book.open_orders(now)]
    power = book.buying_power({}, now)

    def is_too_many(quantity: int) -> bool:
        sale = _sale(cover, quantity, price)
        try:
            order_checks.check_holdings(sale, others, book.ledger)
        except RequestRefused:
            return True
        return not power.need(sale).reduces

    # The index of the first quantity that is too many is the last quantity that is not.
    return bisect.bisect_left(range(1, wanted + 1), True, key=is_too_many)


def _sale(cover: Instrument, quantity: int, price: Decimal) -> OrderTerms:
    return OrderTerms.of(Ticket(new_trade_id("cov"), cover, "sell", Decimal(quantity), price), opens=False)
