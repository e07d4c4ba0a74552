"""What each metric of an alert is in a snapshot, and whether the snapshot fires the alert."""

from collections.abc import Callable
from decimal import Decimal

from msgspec.structs import replace

from schemas.alerts import Alert, Metric, StoredAlert
from schemas.rules.assembly import total
from schemas.rules.holdings import cents
from schemas.snapshot import OptionPosition, Position, Snapshot, StockPosition
from schemas.symbols import symbol_key
from schemas.times import NewYorkTime, UtcTime
from schemas.wire import is_amount

_LARGEST_PERCENT = Decimal("1e20")
"""A larger one has too many digits to be rounded to two places, and comes only from a base of next to nothing."""


def fired_by(snapshot: Snapshot, stored: StoredAlert, *, own_clock: bool = False) -> Alert | None:
    """The alert as this snapshot fires it, or None if it does not. With `own_clock` it is dated by `as_of`."""
    alert = stored.alert
    if alert.status != "armed" or snapshot.freshness.built_at <= stored.set_at:
        return None
    value = value_of(snapshot, alert.metric, alert.symbol)
    if not is_beyond(alert, value):
        return None
    fired_at = UtcTime.of(snapshot.account.as_of) if own_clock else snapshot.freshness.built_at
    return replace(alert, status="fired", fired_at=fired_at, value=value)


def is_beyond(alert: Alert, value: Decimal | None) -> bool:
    """A value that equals the threshold is neither above nor below it."""
    if value is None:
        return False
    if alert.direction == "above":
        return value > alert.threshold
    return value < alert.threshold


def value_of(snapshot: Snapshot, metric: Metric, symbol: str | None) -> Decimal | None:
    """None if the figure is unknown, the snapshot is not verified, or the symbol is not held."""
    if not snapshot.freshness.verified:
        return None
    if symbol is None:
        value = _OF_ACCOUNT[metric](snapshot)
    else:
        held = positions_in(snapshot, symbol)
        value = _OF_SYMBOL[metric](snapshot, held) if held else None
    return value if value is not None and is_amount(value) else None


def positions_in(snapshot: Snapshot, symbol: str) -> list[Position]:
    """Its shares and then the options on it, in any spelling."""
    key = symbol_key(symbol)
    return [row for row in snapshot.positions if symbol_key(row.symbol) == key and row.quantity != 0]


def _day_pl(snapshot: Snapshot) -> Decimal | None:
    """With this warning the figure may count a deposit as a gain."""
    if any(warning.code == "day_pl_uncertain" for warning in snapshot.summary.warnings):
        return None
    return snapshot.summary.day_pl


def _day_pl_pct(snapshot: Snapshot) -> Decimal | None:
    """Of what the account would be worth without today's profit. A deposit is part of that, and not of the profit."""
    day_pl = _day_pl(snapshot)
    equity = snapshot.summary.equity
    if day_pl is None or equity is None:
        return None
    return _percent(day_pl, equity - day_pl)


def _price(snapshot: Snapshot, held: list[Position]) -> Decimal | None:
    """Always that of the underlying, never an option's own. An `underlying_price` of 0 stands for none."""
    for row in held:
        if isinstance(row, StockPosition) and row.current_price is not None:
            return row.current_price
        if isinstance(row, OptionPosition) and row.underlying_price:
            return row.underlying_price
    return None


def _unrealized_pl_pct(snapshot: Snapshot, held: list[Position]) -> Decimal | None:
    """Of the net amount that was paid or received, so a gain is positive for a short position too."""
    profit = total(row.unrealized_pl for row in held)
    market_value = total(row.market_value for row in held)
    if profit is None or market_value is None:
        return None
    return _percent(profit, abs(market_value - profit))


def _weight_pct(snapshot: Snapshot, held: list[Position]) -> Decimal | None:
    return _percent(total(row.market_value for row in held), snapshot.summary.equity)


def _delta(snapshot: Snapshot, held: list[Position]) -> Decimal | None:
    """In shares. The summary has a total for each underlying with options, and it counts the shares too."""
    key = symbol_key(held[0].symbol)
    for symbol, greeks in snapshot.summary.greeks.items():
        if symbol_key(symbol) == key:
            return greeks.delta
    if any(isinstance(row, OptionPosition) for row in held):
        return None
    return total(row.quantity for row in held)


def _days_to_expiration(snapshot: Snapshot, held: list[Position]) -> Decimal | None:
    """Calendar days in New York until the nearest one, which is 0 on its day."""
    expirations = [row.expiration for row in held if isinstance(row, OptionPosition)]
    if not expirations:
        return None
    # A file's `as_of` stands still, and its options expire all the same.
    now = NewYorkTime.of(snapshot.freshness.built_at) if snapshot.is_from_a_file else snapshot.account.as_of
    return Decimal((min(expirations) - now.date()).days)


def _percent(part: Decimal | None, whole: Decimal | None) -> Decimal | None:
    """A share of nothing, or of a debt, has no meaning."""
    if part is None or whole is None or whole <= 0:
        return None
    percent = 100 * part / whole
    return cents(percent) if abs(percent) < _LARGEST_PERCENT else None


_OF_ACCOUNT: dict[Metric, Callable[[Snapshot], Decimal | None]] = {
    "equity": lambda snapshot: snapshot.summary.equity,
    "day_pl": _day_pl,
    "day_pl_pct": _day_pl_pct,
}
_OF_SYMBOL: dict[Metric, Callable[[Snapshot, list[Position]], Decimal | None]] = {
    "price": _price,
    "unrealized_pl_pct": _unrealized_pl_pct,
    "weight_pct": _weight_pct,
    "delta": _delta,
    "days_to_expiration": _days_to_expiration,
}
