"""Schwab's transactions as the history's fills and movements."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

from msgspec.structs import replace

from backends.brokerage.entries import Entry, UnplacedTransfer, adjustment, cash_transfer, fill_for_cash
from backends.brokerage.rows import Row
from backends.schwab.kinds import Kind, kind_of, securities_in
from backends.schwab.parsing import instrument, symbol_or_cusip
from backends.schwab.transactions import trades_in
from schemas.activity import Fill
from schemas.instruments import Instrument, signed
from schemas.snapshot import Trade
from schemas.times import UtcTime


def entries_of(transactions: Iterable[Row]) -> list[Entry]:
    """Of those that have been booked. Raises `UnplacedTransfer`."""
    booked = [row for row in transactions if row.text("status") != "INVALID" and not is_pending(row)]
    internal = _moves_between_cash_and_margin(booked)
    return [entry for row in booked if row not in internal for entry in _entries(row)]


def is_pending(transaction: Row) -> bool:
    """A trade is never: it is in the balances before it settles."""
    return transaction.text("status") == "PENDING" and kind_of(transaction) != "trade"


def time_of(transaction: Row) -> UtcTime | None:
    return transaction.time("time", UtcTime) or transaction.time("tradeDate", UtcTime)


def _entries(transaction: Row) -> Sequence[Entry]:
    kind = kind_of(transaction)
    row_id = transaction.text("activityId")
    at = time_of(transaction)
    if kind == "internal":
        return []
    if not (row_id and at):
        if kind in ("cash_transfer", "securities_transfer"):
            raise UnplacedTransfer
        return []
    if kind == "trade":
        return _trade_entries(transaction, row_id, at)
    return [_other_entry(transaction, kind, row_id, at)]


def _other_entry(transaction: Row, kind: Kind, row_id: str, at: UtcTime) -> Entry:
    cash = transaction.number("netAmount")
    securities = securities_in(transaction)
    movement = adjustment(row_id, at, _symbols(securities), cash)
    match kind:
        case "cash_transfer":
            return cash_transfer(row_id, at, cash)
        case "securities_transfer":
            return replace(movement, kind="transfer", transferred=None)
        case "dividend" | "interest" | "fee":
            return replace(movement, kind=kind)
        case "option_end" if len(securities) == 1 and cash is not None:
            option = instrument(securities[0].child("instrument"))
            change = securities[0].number("amount")
            if option and change:
                return fill_for_cash(row_id, at, option, change, cash)
    return movement


def _trade_entries(transaction: Row, row_id: str, at: UtcTime) -> list[Entry]:
    """The fills, whose cash adds up to `netAmount`. The last one bears the fees."""
    trades = list(trades_in(transaction))
    securities = securities_in(transaction)
    net = transaction.number("netAmount")
    fills = [Fill(trade=trade, cash=_cash_of(trade, item)) for trade, item in trades]
    rest = None if net is None else net - sum(_cash_of(trade, item) for trade, item in trades)
    if not trades or len(trades) < len(securities):  # some item cannot be read
        return [*fills, adjustment(row_id, at, _symbols(securities), rest)]
    if rest:
        fills[-1] = replace(fills[-1], cash=_cash_of(*trades[-1]) + rest)
    # A position counts bonds in thousands of face value, and Schwab does not say how a transaction counts them.
    bonds = [item for item in securities if item.child("instrument").text("assetType") == "FIXED_INCOME"]
    if bonds:
        return [*fills, adjustment(row_id, at, _symbols(bonds))]
    return [*fills]


def _cash_of(trade: Trade, item: Row) -> Decimal:
    """What one item added to the cash, before fees."""
    cost = item.number("cost")
    if cost is None:
        return -signed(trade.side, trade.quantity) * trade.price * Instrument.of(trade).multiplier
    return cost


def _symbols(items: Iterable[Row]) -> list[str]:
    symbols = []
    for described in (item.child("instrument") for item in items):
        named = instrument(described)
        symbols.append(named.symbol if named else described.text("underlyingSymbol") or symbol_or_cusip(described))
    return [symbol for symbol in symbols if symbol]


def _moves_between_cash_and_margin(transactions: Iterable[Row]) -> set[Row]:
    """Schwab lists such a move of a security as two transfers at one time, whose amounts cancel out."""
    groups: defaultdict[tuple[UtcTime, str], list[tuple[Row, Decimal]]] = defaultdict(list)
    for row in transactions:
        securities = securities_in(row)
        at = time_of(row)
        if kind_of(row) != "securities_transfer" or len(securities) != 1 or row.number("netAmount") != 0:
            continue
        symbol = symbol_or_cusip(securities[0].child("instrument"))
        amount = securities[0].number("amount")
        if at and symbol and amount:
            groups[at, symbol].append((row, amount))
    return {row for group in groups.values() if sum(amount for _, amount in group) == 0 for row, _ in group}
