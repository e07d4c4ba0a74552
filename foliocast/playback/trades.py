"""What the lines of a trade do to an account's orders."""

from collections.abc import Iterable

import msgspec

from foliocast.playback import queries
from foliocast.playback.market import RecordedMarket
from foliocast.recordings.fields import InvalidLine
from foliocast.recordings.lines import WORKING, Line, ticket_from_event
from paper_backend import order_prices, order_pricing, recorded_trades
from paper_backend.order_book import OrderBook
from schemas.events import Event
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.orders import Order
from schemas.rules.holdings import Ticket
from schemas.rules.matching import Prices
from schemas.rules.order_terms import OrderTerms


def apply(book: OrderBook, market: RecordedMarket, line: Line) -> Ticket | None:
    """Returns the trade, if the line has entered one. A line that is not a trade's changes nothing."""
    event = line.event
    if isinstance(line.content, Order):
        _apply_order(book, market, event, line.content)
    elif event.type == "trade.planned":
        _apply_plan(book, line)
    elif event.type == "trade.executed":
        return _apply_execution(book, market, line)
    elif event.type in ("trade.cancelled", "trade.expired"):
        _apply_end(book, event)
    return None


def quoted_prices(book: OrderBook, market: RecordedMarket, instruments: Iterable[Instrument]) -> Prices:
    """The prices that judge an order for these instruments. One that was not quoted has no bid or ask."""
    prices = {}
    for instrument in (*instruments, *order_prices.short_stocks(book.ledger)):
        price = market.price_of(instrument)
        if price is not None:
            is_quoted = market.is_quoted(instrument)
            prices[instrument.key] = price if is_quoted else msgspec.structs.replace(price, bid=None, ask=None)
    return prices


def _apply_plan(book: OrderBook, line: Line) -> None:
    event = line.event
    ticket = ticket_from_event(event)
    # The trade is known already if its plan is told twice, or after its execution.
    if book.find(ticket.trade_id) is None and not _has_a_fill(book, ticket.trade_id):
        at = event.time.timestamp()
        recorded_trades.plan(book.ledger, ticket, at, expires_at(event), sells_short=line.sells_short)


def _apply_order(book: OrderBook, market: RecordedMarket, event: Event, order: Order) -> None:
    """An order with no price of its own is held to the rules of `plan_trade`."""
    trade_id = event.data.trade_id
    assert trade_id is not None
    if _has_a_fill(book, trade_id):
        return
    known = book.find(trade_id)
    if known is not None:
        is_only_planned = known.status == "planned" or (known.status == "expired" and not known.rested)
        if event.type != WORKING or not is_only_planned:
            return
        book.forget(known)

    now = market.now
    instruments = order_pricing.instruments_of(order, book.ledger)
    order_pricing.check_not_expired(instruments, market, now)
    prices = quoted_prices(book, market, instruments)
    # A resting order may come before its instrument's first price. Until then its own price stands in.
    own_price = Price(bid=None, ask=None, mark=order.limit_price or order.stop_price)
    assumed = {instrument.key: own_price for instrument in instruments} | dict(prices)
    terms = order_pricing.terms_of(order, book.ledger, assumed, order_id=trade_id)
    if event.type != WORKING:
        book.plan(terms, prices, now, expires_at(event))
        return
    until = _works_until(terms, market, event)
    if until is not None and until <= now:
        # The line came late, and these prices are from after the order's end. So it is only a plan that has lapsed.
        book.plan(terms, prices, now, until)
        return
    book.plan(terms, prices, now)
    book.confirm(trade_id, prices, now, until)


def _works_until(terms: OrderTerms, market: RecordedMarket, event: Event) -> float | None:
    """No order outlives an option that it trades, whatever its line says."""
    given = expires_at(event)
    if given is None:
        return order_pricing.works_until(terms, market, event.time.timestamp())
    expirations = [leg.instrument.expiration for leg in terms.legs if leg.instrument.expiration]
    return min([given, *map(market.expires_at, expirations)])


def _has_a_fill(book: OrderBook, order_id: str) -> bool:
    """A broker's fill can be announced before its order is. The order must not then work, and fill a second time."""
    return queries.is_filled_order(book.ledger.db, book.ledger.account_id, order_id)


def _apply_execution(book: OrderBook, market: RecordedMarket, line: Line) -> Ticket | None:
    event = line.event
    ticket = ticket_from_event(event)
    order_id = event.data.order_id
    is_new = recorded_trades.fill(
        book.ledger,
        ticket,
        event.time.timestamp(),
        sells_short=line.sells_short,
        order_id=order_id,
        may_be_settled=market.settlement_price(ticket.instrument.symbol) is not None,
    )
    if order_id is not None:
        queries.note_filled_order(book.ledger.db, book.ledger.account_id, order_id)
    return ticket if is_new else None


def _apply_end(book: OrderBook, event: Event) -> None:
    trade_id = event.data.trade_id
    if trade_id is None:
        raise InvalidLine("`data.trade_id` is missing.")
    known = book.find(trade_id)
    # The order may be older than the recording, or may have ended by the clock.
    if known is None or known.status in ("cancelled", "expired", "rejected"):
        return
    if known.status == "executed":
        raise InvalidLine(f"The trade {trade_id} was already executed.")
    if event.type == "trade.cancelled":
        book.cancel(trade_id, event.time.timestamp())
    else:
        book.expire(known, event.time.timestamp())


def expires_at(event: Event) -> float | None:
    return None if event.data.expires_at is None else event.data.expires_at.timestamp()
