"""The rules that prove cash, positions and history to belong to one moment.

Five calls are not one transaction. If a trade lands between two of them, the snapshot can show the new shares
beside the cash that has since paid for them. A snapshot is marked verified only if one of two rules holds:
`adds_up` or `no_trade_between`.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from schemas.instruments import Instrument, key_of, signed
from schemas.rules.holdings import CENT
from schemas.snapshot import RECENT_TRADES, Notice, PendingTrade, Snapshot, Trade

UNVERIFIED = Notice("unverified", "A trade may have landed while the account was read. Call again before you act.")
LISTS_LAG = Notice(
    "lists_lag",
    "The backend's cash, positions, orders and history disagree about a fill, so it may be counted twice or not "
    "at all. Read again in a few seconds.",
)


@dataclass(frozen=True, slots=True)
class VerifiedState:
    """As much of a verified snapshot as it takes to verify the next one."""

    cash: Decimal
    quantities: Mapping[Instrument, Decimal] | None
    """By each instrument's key. None if the quantity of any position is unknown."""
    trade_ids: frozenset[str]

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        trade_ids = frozenset(trade.trade_id for trade in snapshot.recent_trades)
        return cls(snapshot.account.balance, _quantities(snapshot), trade_ids)


def adds_up(earlier: VerifiedState, snapshot: Snapshot) -> bool:
    """Whether cash and quantities are the earlier ones plus the trades that are new in the history."""
    unexplained = unexplained_changes(earlier, snapshot)
    if unexplained is None or unexplained:
        return False
    new_trades = _new_trades(earlier, snapshot)
    amounts = [_paid_for(trade) for trade in new_trades]
    paid = sum(amounts, Decimal(0))
    # A backend may round each amount to the cent, up or down. An amount in whole cents gets no such allowance.
    allowance = CENT * sum(1 for amount in amounts if amount * 100 != int(amount * 100))

    def is_nothing(difference: Decimal) -> bool:
        return difference == 0 or abs(difference) < allowance

    if new_trades and is_nothing(paid):
        # The trades cancel out, so cash that was read before them all would match too, though it lacks their fees.
        return False
    if new_trades and snapshot.account.balance == earlier.cash:
        return False  # the same, for trades so small that the allowance could hide them
    return is_nothing(earlier.cash - paid - snapshot.account.balance)


def unexplained_changes(earlier: VerifiedState, snapshot: Snapshot) -> dict[Instrument, Decimal] | None:
    """By how much each quantity has changed beyond the trades that are new in the history. None if that is unknown."""
    quantities = _quantities(snapshot)
    if earlier.quantities is None or quantities is None:
        return None  # an unknown quantity could hide any trade, even if it was unknown both times
    new_trades = _new_trades(earlier, snapshot)
    if len(new_trades) >= RECENT_TRADES:
        return None  # the two histories do not overlap, so more trades may lie between them

    changes = defaultdict(Decimal, quantities)
    for instrument, quantity in earlier.quantities.items():
        changes[instrument] -= quantity
    for trade in new_trades:
        changes[key_of(trade)] -= signed(trade.side, trade.quantity)
    return {instrument: change for instrument, change in changes.items() if change != 0}


def lists_lag(earlier: VerifiedState, snapshot: Snapshot, accepted: Mapping[Instrument, Decimal]) -> bool:
    """Whether one of the backend's lists seems to show a fill that another does not show yet.

    A change that no trade explains may also be a transfer or a split. It is taken for a fill only if an order for it
    is still listed as pending, or if the history has a trade that the positions or the cash lack.

    `accepted` are changes that no trade explained, but that `earlier` already holds. A trade that turns up for one of
    them is only late in the history.
    """
    unexplained = unexplained_changes(earlier, snapshot)
    if unexplained is None:
        return False

    def points_the_same_way(row: PendingTrade | Trade, changes: Mapping[Instrument, Decimal]) -> bool:
        return signed(row.side, changes.get(key_of(row), Decimal(0))) > 0

    if any(points_the_same_way(order, unexplained) for order in snapshot.pending_trades):
        return True
    trades = [trade for trade in _new_trades(earlier, snapshot) if not points_the_same_way(trade, accepted)]
    missing = {instrument: -change for instrument, change in unexplained.items()}
    if any(points_the_same_way(trade, missing) for trade in trades):
        return True
    paid = sum((_paid_for(trade) for trade in trades), Decimal(0))
    return abs(paid) >= CENT and snapshot.account.balance == earlier.cash


def no_trade_between(before: Sequence[Trade], after: Sequence[Trade]) -> bool:
    """Whether a history read before the other four calls and one read after them agree.

    Comparing cash and positions of two rounds would prove nothing: a buy and a sell can hide between them.
    """
    return {trade.trade_id for trade in before} == {trade.trade_id for trade in after}


def same_holdings(one: Snapshot, other: Snapshot) -> bool:
    """Whether two snapshots show the same cash, positions and trades, whatever their prices and times."""
    return _without_prices(one) == _without_prices(other)


def _without_prices(snapshot: Snapshot) -> tuple[object, ...]:
    return (
        snapshot.account.balance,
        snapshot.account.starting_balance,
        Counter((key_of(position), position.quantity) for position in snapshot.positions),
        {trade.trade_id for trade in snapshot.pending_trades},
        {trade.trade_id for trade in snapshot.recent_trades},
    )


def _quantities(snapshot: Snapshot) -> dict[Instrument, Decimal] | None:
    """The total of each instrument, which may have several rows. None if any row's quantity is unknown."""
    quantities: dict[Instrument, Decimal] = defaultdict(Decimal)
    for position in snapshot.positions:
        if position.quantity is None:
            return None
        quantities[key_of(position)] += position.quantity
    return quantities


def _new_trades(earlier: VerifiedState, snapshot: Snapshot) -> list[Trade]:
    return [trade for trade in snapshot.recent_trades if trade.trade_id not in earlier.trade_ids]


def _paid_for(trade: Trade) -> Decimal:
    """Without fees. Negative for a sale."""
    return signed(trade.side, trade.quantity) * trade.price * Instrument.of(trade).multiplier
