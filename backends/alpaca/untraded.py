"""Noticing that cash or holdings have changed without a trade, which is when transfers are worth a request."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from schemas.instruments import Instrument, signed
from schemas.snapshot import RECENT_TRADES, Position, Trade
from schemas.symbols import is_bond

SMALL_CHANGE = Decimal(1)
"""Less cash than this, beside a trade, is its rounding and its regulatory fees."""
FEE_SHARE = Decimal("0.003")
"""The most that a trade's fee takes. A coin's is the highest, and comes out of the coin or cash received."""


class Observation(NamedTuple):
    """What one rebuild saw of the account."""

    cash: Decimal
    positions: Sequence[Position]
    trades: Sequence[Trade] | None
    """The newest fills, or None if they have not been read yet."""


class UntradedChanges:
    """The changes since a first observation that neither a fill nor another activity explains.

    They are running totals, because Alpaca's lists lag behind its balances: what one observation cannot explain, a
    later one cancels out.
    """

    def __init__(self, first: Observation) -> None:
        self._last = first
        self.cash = Decimal(0)
        self.quantities: dict[Instrument, Decimal] = {}
        """By the instrument's key. None of them is 0."""
        self._possible_fees = Decimal(0)
        """The most that the last observation's new trades can have cost in fees."""

    @property
    def look_like_a_transfer(self) -> bool:
        """A transfer moves either cash or holdings."""
        return (abs(self.cash) >= SMALL_CHANGE) != bool(self.quantities)

    @property
    def _look_like_a_trade(self) -> bool:
        """Cash and holdings that change together are a trade whose fill is not listed yet."""
        return abs(self.cash) >= SMALL_CHANGE and bool(self.quantities)

    def can_follow(self, observation: Observation) -> bool:
        """Whether the trades since the last observation, and the cash that they moved, are known."""
        if self._last.trades is None or observation.trades is None:
            return False
        new_trades = self._new_trades(observation)
        return len(new_trades) < RECENT_TRADES and not any(is_bond(trade.symbol) for trade in new_trades)

    def follow(self, observation: Observation) -> bool:
        """Add what has changed since the last observation, and say whether that leaves something new to explain."""
        new_trades = self._new_trades(observation)
        cash = observation.cash - self._last.cash + sum(_cost(trade) for trade in new_trades)
        quantities = _untraded_changes(self._last.positions, observation.positions, new_trades)
        self._last = observation
        self._possible_fees = FEE_SHARE * sum(abs(_cost(trade)) for trade in new_trades)

        cash_moved_alone = abs(cash) >= SMALL_CHANGE and not new_trades and not quantities
        if cash_moved_alone and self._look_like_a_trade:
            # That trade may never cancel out, as when the first observation held it before its fill was listed. Kept
            # in the totals, it would make this transfer pass for a part of it.
            self.cash = Decimal(0)
            self.quantities = {}

        self.cash += cash
        if new_trades and abs(self.cash) < SMALL_CHANGE:
            self.cash = Decimal(0)
        self.quantities = _totals([*self.quantities.items(), *quantities.items()])
        return bool((cash and self.cash) or (quantities and self.quantities))

    def explain(self, cash: Decimal, instruments: Iterable[Instrument]) -> None:
        """Take off the cash that newly listed activities moved, and the holdings that they name."""
        self.cash -= cash
        if -SMALL_CHANGE - self._possible_fees < self.cash < SMALL_CHANGE:
            self.cash = Decimal(0)  # Alpaca lists a trade's fees only on the next day
        for instrument in instruments:
            self.quantities.pop(instrument, None)

    def _new_trades(self, observation: Observation) -> list[Trade]:
        known = {trade.trade_id for trade in self._last.trades or ()}
        return [trade for trade in observation.trades or () if trade.trade_id not in known]


def _cost(trade: Trade) -> Decimal:
    return signed(trade.side, trade.quantity) * trade.price * Instrument.of(trade).multiplier


def _untraded_changes(
    before: Iterable[Position], after: Iterable[Position], trades: Sequence[Trade]
) -> Mapping[Instrument, Decimal]:
    """By how much each holding has changed, beyond these trades and their fees."""
    changes = _totals(
        [
            *((Instrument.of(row).key, row.quantity) for row in after if row.quantity),
            *((Instrument.of(row).key, -row.quantity) for row in before if row.quantity),
            *((Instrument.of(trade).key, -signed(trade.side, trade.quantity)) for trade in trades),
        ]
    )
    fees = _totals((Instrument.of(trade).key, FEE_SHARE * trade.quantity) for trade in trades)
    return {key: change for key, change in changes.items() if not -fees.get(key, Decimal(0)) <= change < 0}


def _totals(amounts: Iterable[tuple[Instrument, Decimal]]) -> dict[Instrument, Decimal]:
    """Those that are not 0."""
    totals: defaultdict[Instrument, Decimal] = defaultdict(Decimal)
    for instrument, amount in amounts:
        totals[instrument] += amount
    return {instrument: total for instrument, total in totals.items() if total}
