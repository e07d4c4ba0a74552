"""The sandbox's checks of a line that is not `lenient`.

A replay accepts an option that has expired and a trade id that is taken, since real recordings have both. In a test
they are mistakes, which would otherwise go unnoticed.
"""

from collections.abc import Iterator

from foliocast.playback.account import PlayedAccount
from foliocast.recordings.contents import Opening, PriceChange
from foliocast.recordings.fields import InvalidLine
from foliocast.recordings.lines import WITH_TERMS, WORKING, Line
from paper_backend.order_book import OrderBook
from paper_backend.repository.fills import FillRepository
from paper_backend.repository.orders import OrderRow
from schemas.instruments import Instrument
from schemas.orders import Order
from schemas.rules.option_model import expiry_of
from schemas.times import NewYorkTime


def check(line: Line, account: PlayedAccount | None, now: float) -> None:
    """`now` is the account's time once the line is applied. Raises `InvalidLine`."""
    for option in _instruments(line):
        has_expired = option.expiration is not None and expiry_of(option.expiration) <= now
        if has_expired and not (account and _has_held(account, option)):
            raise InvalidLine(
                f"{option} has expired: the account's clock is at {NewYorkTime.at(now)}. "
                "Choose a later expiration, or open the account at an earlier `time`."
            )
    trade_id = line.event.data.trade_id
    if account is not None and trade_id is not None and line.event.type in WITH_TERMS:
        known = OrderBook(account.ledger).find(trade_id)
        if known is not None and not _is_about(known, line):
            raise InvalidLine(f"The trade_id {trade_id!r} belongs to another order. Give each order its own.")


def _instruments(line: Line) -> Iterator[Instrument]:
    content = line.content
    data = line.event.data
    if isinstance(content, Opening):
        yield from map(Instrument.of, content.option_positions)
    elif isinstance(content, PriceChange):
        yield Instrument.of(content)
    elif isinstance(content, Order) and content.legs:
        yield from (leg.instrument(content.symbol) for leg in content.legs)
    elif line.event.type in WITH_TERMS and data.symbol is not None:
        yield line.instrument


def _has_held(account: PlayedAccount, option: Instrument) -> bool:
    ledger = account.ledger
    fills = FillRepository(ledger.db).newest_in(ledger.account_id, option)
    return bool(ledger.holding(option).quantity) or next(fills, None) is not None


def _is_about(known: OrderRow, line: Line) -> bool:
    """Whether the line is a step of that order, or a repeat of one."""
    terms = known.terms
    if not {one.key for one in _instruments(line)} <= {leg.instrument.key for leg in terms.legs}:
        return False
    order = line.content
    if line.event.type != WORKING or not isinstance(order, Order):
        return True
    given = line.event.data.side, order.quantity, order.limit_price, order.stop_price
    return known.status != "cancelled" and given == (terms.side, terms.quantity, terms.limit_price, terms.stop_price)
