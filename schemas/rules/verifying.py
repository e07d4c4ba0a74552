"""The rules that prove cash, positions and history to belong to one moment.

Five calls are not one transaction. If a trade lands between two of them, the snapshot can show the new shares
beside the cash that has since paid for them. A snapshot is marked verified only if one of the two rules here holds.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from schemas.instruments import Instrument, signed
from schemas.snapshot import RECENT_TRADES, Snapshot, Trade


@dataclass(frozen=True, slots=True)
class VerifiedState:
    """As much of a verified snapshot as it takes to verify the next one."""

    cash: Decimal
    quantities: Mapping[Instrument, Decimal] | None
    """None if the quantity of any position is unknown."""
    trade_ids: frozenset[str]

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        trade_ids = frozenset(trade.trade_id for trade in snapshot.recent_trades)
        return cls(snapshot.account.balance, _quantities(snapshot), trade_ids)


def adds_up(earlier: VerifiedState, snapshot: Snapshot) -> bool:
    """Whether cash and quantities are exactly the earlier ones plus the trades that are new in the history."""
    quantities = _quantities(snapshot)
    if earlier.quantities is None or quantities is None:
        return False  # an unknown quantity could hide any trade, even if it was unknown both times
    new_trades = [trade for trade in snapshot.recent_trades if trade.trade_id not in earlier.trade_ids]
    if len(new_trades) >= RECENT_TRADES:
        return False  # the two histories do not overlap, so more trades may lie between them

    expected_cash = earlier.cash
    expected_quantities = defaultdict(Decimal, earlier.quantities)
    for trade in new_trades:
        instrument = Instrument.of(trade)
        change = signed(trade.side, trade.quantity)
        expected_quantities[instrument] += change
        expected_cash -= change * trade.price * instrument.multiplier

    if new_trades and expected_cash == earlier.cash:
        # The trades cancel out, so cash that was read before them all would match too, though it lacks their fees.
        return False
    return expected_cash == snapshot.account.balance and _nonzero(expected_quantities) == _nonzero(quantities)


def no_trade_between(before: Sequence[Trade], after: Sequence[Trade]) -> bool:
    """Whether a history read before the other four calls and one read after them agree.

    Comparing cash and positions of two rounds would prove nothing: a buy and a sell can hide between them.
    """
    return {trade.trade_id for trade in before} == {trade.trade_id for trade in after}


def _quantities(snapshot: Snapshot) -> dict[Instrument, Decimal] | None:
    """The total of each instrument, which may have several rows. None if any row's quantity is unknown."""
    quantities: dict[Instrument, Decimal] = defaultdict(Decimal)
    for position in snapshot.positions:
        if position.quantity is None:
            return None
        quantities[Instrument.of(position)] += position.quantity
    return quantities


def _nonzero(quantities: Mapping[Instrument, Decimal]) -> dict[Instrument, Decimal]:
    return {instrument: quantity for instrument, quantity in quantities.items() if quantity != 0}
