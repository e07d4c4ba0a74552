"""What the rows of both brokers' pasts become."""

from collections.abc import Iterable
from decimal import Decimal

from schemas.activity import Fill, Movement
from schemas.instruments import Instrument
from schemas.snapshot import Trade
from schemas.times import NewYorkTime, UtcTime

Entry = Fill | Movement


class UnplacedTransfer(Exception):
    """A row that may be a transfer has no id or no time. Left out, it could pass for a gain or a loss."""

    def __init__(self) -> None:
        super().__init__("a transfer has no id or no time that can be read")


def oldest_first(entries: Iterable[Entry]) -> tuple[list[Fill], list[Movement]]:
    fills = []
    movements = []
    for entry in entries:
        if isinstance(entry, Fill):
            fills.append(entry)
        else:
            movements.append(entry)
    fills.sort(key=lambda fill: (fill.trade.executed_at, fill.trade.trade_id))
    movements.sort(key=lambda movement: (movement.moved_at, movement.movement_id))
    return fills, movements


def cash_transfer(row_id: str, at: UtcTime, amount: Decimal | None) -> Movement:
    """A deposit or a withdrawal. If its amount cannot be read, so that no return can be given, it is an adjustment."""
    if amount is None:
        return Movement(movement_id=row_id, kind="adjustment", moved_at=at, cash=Decimal(0), transferred=None)
    if amount < 0:
        return Movement(movement_id=row_id, kind="withdrawal", moved_at=at, cash=amount, transferred=amount)
    return Movement(movement_id=row_id, kind="deposit", moved_at=at, cash=amount, transferred=amount)


def adjustment(row_id: str, at: UtcTime, symbols: Iterable[str], cash: Decimal | None = None) -> Movement:
    """A change within the account that is no plain trade: the holdings of `symbols` may differ after it."""
    return Movement(
        movement_id=row_id,
        kind="adjustment",
        moved_at=at,
        cash=cash or Decimal(0),
        transferred=Decimal(0),
        symbols=tuple(dict.fromkeys(symbols)),
    )


def fill_for_cash(row_id: str, at: UtcTime, traded: Instrument, change: Decimal, cash: Decimal) -> Fill:
    """A holding that changed without an order, as a trade at the price that the cash implies.

    So an option that expired, or was exercised or assigned, closes at 0, and one that was settled in cash at its value.
    """
    price = max(Decimal(0), -cash / (change * traded.multiplier))
    trade = Trade(
        trade_id=row_id,
        side="buy" if change > 0 else "sell",
        quantity=abs(change).normalize(),
        price=Decimal(f"{price:.6f}").normalize(),
        executed_at=NewYorkTime.of(at),
        **traded.fields(),
    )
    return Fill(trade=trade, cash=cash)
