"""From an export, and perhaps a broker's prices, to what a backend says of an account."""

from decimal import Decimal

from msgspec.structs import replace

from backends.brokerage import calendar
from backends.holdings_file import notices, positions
from backends.holdings_file.age import FileAge
from backends.holdings_file.export import Export, ExportedHolding
from backends.holdings_file.quoting import BrokerPrices, can_be_quoted, has_expired, stock_prices_in_file
from backends.holdings_file.source import HoldingsSource
from schemas.rules.assembly import AccountReplies, total
from schemas.rules.option_model import Moment
from schemas.snapshot import Account, OptionPosition, Position, StockPosition
from schemas.symbols import UNKNOWN_SYMBOL, symbol_key
from schemas.times import NewYorkTime

_UNREAD = StockPosition(
    symbol=UNKNOWN_SYMBOL, quantity=None, avg_price=None, current_price=None, market_value=None, unrealized_pl=None
)
"""It stands for a row that could not be read, and so makes the totals null."""
_NO_GREEKS_CAUSE = "A file has none. They are computed only if it prices the underlying, and the option has time value."


def account_replies(source: HoldingsSource, export: Export, quoted: BrokerPrices | None, now: float) -> AccountReplies:
    """`quoted` is None if no broker's prices are asked for."""
    age = FileAge.of(export, now)
    held_overnight = age.day < calendar.trading_day_began(now).date()
    in_file = stock_prices_in_file(export.holdings)
    rows: list[Position] = []
    has_computed_greeks = False
    for holding in export.holdings:
        price = quoted.price_of(holding) if quoted else None
        if price:
            rows.append(positions.at_broker_price(holding, price, held_overnight=held_overnight))
            continue
        row = _from_the_file(holding, in_file, age)
        has_computed_greeks |= isinstance(row, OptionPosition) and row.iv is not None
        rows.append(row)
    rows += [_UNREAD] * len(export.unread)
    options = [row for row in rows if isinstance(row, OptionPosition)]

    warnings = [notices.of_the_file(source.path.name, age, quoted), *notices.of_the_rows(export, age)]
    if quoted:
        warnings += notices.of_broker_prices(export, quoted)
    if has_computed_greeks:
        warnings.append(notices.COMPUTED_GREEKS)
    unsummable = notices.odd_underlyings(export)
    if export.unread:
        unsummable = {option.symbol for option in options}  # the row may hold any underlying, or an option on it
    return AccountReplies(
        account=Account(
            account_id=source.account_id,
            balance=Decimal("0.00") if export.cash is None else export.cash,
            starting_balance=None,
            buying_power=None,
            as_of=_time_of_prices(age, quoted, now),
            mode="live",
        ),
        stocks=[row for row in rows if isinstance(row, StockPosition)],
        options=options,
        pending=[],
        day_pl=total(row.day_pl for row in rows) if rows else None,
        no_greeks_cause=_NO_GREEKS_CAUSE,
        warnings=warnings,
        unsummable=unsummable,
        is_of_one_moment=True,
    )


def _from_the_file(holding: ExportedHolding, in_file: dict[str, Decimal], age: FileAge) -> Position:
    """An option gets the file's price of its underlying even if there is a quote: both must be of one moment."""
    row = positions.at_file_price(holding)
    spot = in_file.get(symbol_key(holding.instrument.symbol))
    if isinstance(row, StockPosition) or not spot:
        return row
    row = replace(row, underlying_price=spot)
    if has_expired(holding, age.today) or not can_be_quoted(holding) or age.known_from == "nothing":
        return row
    return positions.with_computed_greeks(row, Moment(age.made_at.timestamp(), spot))


def _time_of_prices(age: FileAge, quoted: BrokerPrices | None, now: float) -> NewYorkTime:
    if quoted is None or quoted.fetched_at is None:
        return age.made_at
    return NewYorkTime.at(int(min(quoted.fetched_at, now)))
