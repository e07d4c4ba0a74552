"""What each metric of an alert is in a snapshot, and whether the snapshot fires the alert."""

from collections.abc import Callable
from decimal import Decimal

from msgspec.structs import replace

from schemas.alerts import Alert, Metric, StoredAlert
from schemas.rules import figures
from schemas.rules.assembly import total
from schemas.snapshot import OptionPosition, Position, Snapshot, StockPosition
from schemas.symbols import symbol_key
from schemas.times import UtcTime
from schemas.wire import is_amount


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


def _price(snapshot: Snapshot, held: list[Position]) -> Decimal | None:
    """Always that of the underlying, never an option's own. An `underlying_price` of 0 stands for none."""
    for row in held:
        if isinstance(row, StockPosition) and row.current_price is not None:
            return row.current_price
        if isinstance(row, OptionPosition) and row.underlying_price:
            return row.underlying_price
    return None


def _weight_pct(snapshot: Snapshot, held: list[Position]) -> Decimal | None:
    return figures.percent(total(row.market_value for row in held), snapshot.summary.equity)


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
    return Decimal((min(expirations) - figures.today_of(snapshot)).days)


_OF_ACCOUNT: dict[Metric, Callable[[Snapshot], Decimal | None]] = {
    "equity": lambda snapshot: snapshot.summary.equity,
    "day_pl": figures.certain_day_pl,
    "day_pl_pct": figures.day_pl_pct,
}
_OF_SYMBOL: dict[Metric, Callable[[Snapshot, list[Position]], Decimal | None]] = {
    "price": _price,
    "unrealized_pl_pct": lambda snapshot, held: figures.unrealized_pl_pct(held),
    "weight_pct": _weight_pct,
    "delta": _delta,
    "days_to_expiration": _days_to_expiration,
}
