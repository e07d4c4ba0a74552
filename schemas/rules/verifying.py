"""The rules that prove cash, positions and history to belong to one moment.

Five calls are not one transaction: a trade between two of them shows the shares and the cash that paid for them.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from schemas.instruments import Instrument, signed
from schemas.snapshot import RECENT_TRADES, Snapshot, Trade


@dataclass(frozen=True, slots=True)
class VerifiedState:
    """As much of a verified snapshot as it takes to verify the next one."""

    cash: Decimal
    quantities: dict[Instrument, Decimal]
    trade_ids: frozenset[str]

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        quantities: dict[Instrument, Decimal] = defaultdict(Decimal)
        for position in snapshot.positions:
            # NaN equals nothing, so an unknown quantity never adds up.
            quantities[Instrument.of(position)] += Decimal("NaN") if position.quantity is None else position.quantity
        return cls(snapshot.account.balance, quantities, frozenset(t.trade_id for t in snapshot.recent_trades))


def adds_up(basis: VerifiedState, snapshot: Snapshot) -> bool:
    """Whether cash and quantities are exactly the basis plus the trades that are new in the history."""
    new = [trade for trade in snapshot.recent_trades if trade.trade_id not in basis.trade_ids]
    if len(new) >= RECENT_TRADES:
        return False  # more trades may lie between the two histories
    cash, quantities = basis.cash, defaultdict(Decimal, basis.quantities)
    for trade in new:
        instrument, quantity = Instrument.of(trade), signed(trade.side, trade.quantity)
        quantities[instrument] += quantity
        cash -= quantity * trade.price * instrument.multiplier
    if new and cash == basis.cash:
        return False  # the cash may have been read before them all, and lack their fees
    seen = VerifiedState.of(snapshot)
    return cash == seen.cash and _held(quantities) == _held(seen.quantities)


def undisturbed(before: Sequence[Trade], after: Sequence[Trade]) -> bool:
    """Whether no trade fell between a history read before the other four calls and one read after them.

    Two equal results in a row would prove nothing: a buy and a sell can hide between them.
    """
    return {trade.trade_id for trade in before} == {trade.trade_id for trade in after}


def _held(quantities: dict[Instrument, Decimal]) -> dict[Instrument, Decimal]:
    return {instrument: +quantity for instrument, quantity in quantities.items() if quantity}
