"""What kind of thing a position is. A snapshot has no asset classes, so each is told from its symbol and figures."""

import re
from decimal import Decimal

from schemas.instruments import SYMBOL, Instrument
from schemas.rules.holdings import CENT
from schemas.rules.what_if.notices import Remark
from schemas.snapshot import Position, Snapshot, StockPosition
from schemas.symbols import is_bond, symbol_key

OTHER_KIND = "not_stocks"
"""The code of the warning that names a file's rows that are no stock, bond or option, each as its `quoted_name`."""

_CASH_LIKE = re.compile(r"[A-Z]{3}XX|MMDA[0-9]*|USD[CGT]USD")
"""A money-market fund's ticker, a bank sweep, or a coin that stands for a dollar."""
_SAME_UNIT = Decimal("0.25")
"""A price and a value may be from different moments. If they differ by more than this share, their units differ."""
# The `odd_row` warnings with which a broker's adapter reports an option whose exposure cannot be told.
_UNSUMMABLE_WARNING = re.compile(r" (\S+)'s greeks are null")
_UNREADABLE_WARNING = re.compile(r"^Position (.+): its option symbol cannot be read")
_UNREAD_WARNING = re.compile(r"Line ([0-9]+) was not read")


def is_cash_like(stock: StockPosition) -> bool:
    """Whether it is kept at one dollar, whatever the market does."""
    if stock.current_price is None or abs(stock.current_price - 1) > CENT:
        return False
    return _CASH_LIKE.fullmatch(symbol_key(stock.symbol)) is not None


def price_per_share(position: Position) -> Decimal | None:
    """The price that its market value stands for. None if a figure is unknown, or a unit is not 1 or 100 shares."""
    price = position.current_price
    value = position.market_value
    if price is None or value is None or position.quantity is None:
        return None
    shares = position.quantity * Instrument.of(position).multiplier
    if abs(value - shares * price) <= CENT or not shares:
        return price
    return round(value / shares, 6) if is_same_unit(value, shares, price) else None


def is_same_unit(value: Decimal, shares: Decimal, price: Decimal) -> bool:
    """Whether the value can be that of so many shares, at a price from about the same time."""
    return abs(value - shares * price) <= abs(shares) * max(CENT, _SAME_UNIT * price)


def unsummable_underlyings(snapshot: Snapshot) -> dict[str, Remark]:
    """By key, the underlyings with an option that does not deliver 100 shares or could not be read, and which it is.

    The snapshot does not say which of the options it is. It shows such an underlying by a warning, of which it keeps
    only the first few, and by a null total of greeks that no null among the options explains.
    """
    warned = {symbol_key(symbol) for symbol in _in_odd_rows(snapshot, _UNSUMMABLE_WARNING)}
    null_totals = {symbol_key(symbol) for symbol, greeks in snapshot.summary.greeks.items() if greeks.gamma is None}
    explained = {symbol_key(row.symbol) for row in snapshot.option_positions if None in (row.gamma, row.quantity)}
    # A file's unread row can be an option on anything, so it makes every total null.
    unwarned_cause = Remark.UNREAD_ROW if _has_unread_rows(snapshot) else Remark.NOT_STANDARD
    unwarned = dict.fromkeys(null_totals - explained, unwarned_cause)
    return unwarned | dict.fromkeys(null_totals & warned, Remark.NOT_STANDARD)


def _has_unread_rows(snapshot: Snapshot) -> bool:
    return snapshot.is_from_a_file and bool(_in_odd_rows(snapshot, _UNREAD_WARNING))


def unreadable_options(snapshot: Snapshot) -> set[str]:
    """The symbols among the stocks that are really options."""
    return _in_odd_rows(snapshot, _UNREADABLE_WARNING)


def quoted_name(symbol: str) -> str:
    return f"`{symbol[:60]}`"


def doubtful_stocks(snapshot: Snapshot) -> dict[str, Remark]:
    """By symbol, the rows among a file's stocks that are none, or may be none. A bond shows by its own symbol."""
    if not snapshot.is_from_a_file:
        return {}
    named = " ".join(warning.message for warning in snapshot.summary.warnings if warning.code == OTHER_KIND)
    has_unread_rows = _has_unread_rows(snapshot)
    doubts = {}
    for stock in snapshot.stock_positions:
        if has_unread_rows and (stock.quantity, stock.current_price, stock.market_value) == (None, None, None):
            doubts[stock.symbol] = Remark.UNREAD_ROW
        elif quoted_name(stock.symbol) in named:
            # A plan's fund is worth its units times their price, or has only a value. An option or a future is not.
            is_like_a_fund = stock.quantity is None or price_per_share(stock) is not None
            doubts[stock.symbol] = Remark.MAYBE_NO_STOCK if is_like_a_fund else Remark.NOT_A_STOCK
        elif not is_bond(stock.symbol) and not _looks_like_shares(stock):
            doubts[stock.symbol] = Remark.MAYBE_NO_STOCK
    return doubts


def _looks_like_shares(stock: StockPosition) -> bool:
    has_another_unit = stock.current_price is not None and price_per_share(stock) is None
    return has_ticker(stock.symbol) and not has_another_unit


def has_ticker(symbol: str) -> bool:
    """False for a description or a CUSIP. Some files set a share class apart by a space, as in `BRK B`."""
    return SYMBOL.fullmatch(re.sub(" (?=[A-Z]$)", ".", symbol)) is not None and not is_bond(symbol)


def _in_odd_rows(snapshot: Snapshot, pattern: re.Pattern[str]) -> set[str]:
    messages = [warning.message for warning in snapshot.summary.warnings if warning.code == "odd_row"]
    return {symbol for message in messages for symbol in pattern.findall(message)}
