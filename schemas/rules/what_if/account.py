"""A whole account under a scenario."""

from collections.abc import Sequence
from decimal import Decimal

from schemas.instruments import Instrument, key_of
from schemas.orders import Order
from schemas.rules.assembly import greek_totals, total
from schemas.rules.option_model import INTEREST_RATE
from schemas.rules.verifying import UNVERIFIED
from schemas.rules.what_if import position_kinds
from schemas.rules.what_if.notices import listed, notices_of
from schemas.rules.what_if.prices import MarketPrices, underlying_prices
from schemas.rules.what_if.repricing import OptionRepricer, Repriced, reprice_stock
from schemas.rules.what_if.results import Effect, Totals, WhatIf
from schemas.rules.what_if.scenario import Scenario
from schemas.rules.what_if.trades import TradedPositions
from schemas.snapshot import Notice, OptionPosition, Position, Snapshot, StockPosition
from schemas.symbols import symbol_key

_IRRELEVANT_WARNINGS = ("day_pl_uncertain", "negative_buying_power", "unknown_buying_power")
"""The snapshot's warnings about figures that a what-if does not use. Any other is passed on."""
_DELAYED = Notice("delayed_prices", "Some of the quotes that were used are not real-time.")
_WORKING_ORDERS = Notice(
    "working_orders", "The account's working orders, such as stops, were left unfilled, though a move may reach them."
)

AnyRepriced = Repriced[StockPosition] | Repriced[OptionPosition]


class WhatIfAccount:
    """A snapshot after some trades. For a curve, make one and call `under` for each point."""

    def __init__(
        self,
        snapshot: Snapshot,
        trades: Sequence[Order] = (),
        prices: MarketPrices | None = None,
        places: Sequence[int] = (),
    ) -> None:
        """`prices` holds what `prices_needed` lists. Raises a `Failure` that names a trade which cannot be made.

        `places` are the indices of the trades in the caller's list, if that has other items too.
        """
        self._snapshot = snapshot
        self._prices = prices or MarketPrices()
        trades_by_place = dict(zip(places or range(len(trades)), trades, strict=True))
        self._traded = TradedPositions(snapshot, trades_by_place, self._prices)
        self._unsummable = position_kinds.unsummable_underlyings(snapshot)
        self._unreadable = position_kinds.unreadable_options(snapshot)
        self._doubts = position_kinds.doubtful_stocks(snapshot)
        positions = self._traded.positions
        self.stocks = [row for row in positions if isinstance(row, StockPosition)]
        """After the trades."""
        self._options = [row for row in positions if isinstance(row, OptionPosition)]
        self._symbols = {symbol_key(row.symbol) for row in positions}
        self._spots = _quoted_spots(self._prices) | underlying_prices(snapshot)
        rate = _interest_rate(snapshot)
        self._repricers = [self._repricer(option, rate) for option in self._options]

    def under(self, scenario: Scenario) -> WhatIf:
        """A position that the scenario does not touch keeps its figures, whatever they are."""
        snapshot = self._snapshot
        stocks = [
            reprice_stock(
                stock,
                scenario,
                is_unreadable_option=stock.symbol in self._unreadable,
                doubt=self._doubts.get(stock.symbol),
            )
            for stock in self.stocks
        ]
        options = [repricer.under(scenario) for repricer in self._repricers]
        before: list[Position] = [*self.stocks, *self._options]
        after: list[AnyRepriced] = [*stocks, *options]
        effects = [self._effect(position, repriced) for position, repriced in zip(before, after, strict=True)]
        pl = total(effect.pl for effect in effects)
        remarks = [(remark, Instrument.of(repriced.position)) for repriced in after for remark in repriced.remarks]
        not_held = [symbol for symbol in scenario.moves if symbol_key(symbol) not in self._symbols]
        return WhatIf(
            as_of=snapshot.account.as_of,
            before=Totals(
                equity=snapshot.summary.equity, balance=snapshot.account.balance, greeks=snapshot.summary.greeks
            ),
            after=self._totals(stocks, options, pl),
            pl=pl,
            positions=largest_first(effects),
            trades=self._traded.fills,
            not_held=not_held,
            warnings=[*notices_of(remarks), *self._own_warnings(scenario, not_held), *self._warnings_of_data()],
        )

    def _repricer(self, option: OptionPosition, rate: float) -> OptionRepricer:
        """An option's own `underlying_price` comes first, because it is from the same moment as its price."""
        key = symbol_key(option.symbol)
        spot = option.underlying_price
        if spot is None or spot <= 0:
            spot = self._spots.get(key)
        now = self._snapshot.account.as_of.timestamp()
        return OptionRepricer(option, now=now, spot=spot, rate=rate, doubt=self._unsummable.get(key))

    def _effect(self, position: Position, repriced: AnyRepriced) -> Effect:
        pl = repriced.gain
        if pl is not None and self._traded.spread_costs:
            pl -= self._traded.spread_costs.get(key_of(position), 0)
        return Effect(
            **Instrument.of(position).fields(),
            quantity=position.quantity,
            price_before=position.current_price,
            price_after=repriced.position.current_price,
            pl=pl,
        )

    def _totals(
        self, stocks: list[Repriced[StockPosition]], options: list[Repriced[OptionPosition]], pl: Decimal | None
    ) -> Totals:
        """An option that has expired is cash, as on a paper account. It has no greeks, nor has one that was closed."""
        settlements = [option.position.market_value for option in options if option.has_expired]
        remaining = [
            option.position for option in options if not option.has_expired and not self._was_closed(option.position)
        ]
        unsummable = [symbol for symbol in self._snapshot.summary.greeks if symbol_key(symbol) in self._unsummable]
        return Totals(
            equity=total([self._snapshot.summary.equity, pl]),
            balance=total([self._traded.balance, *settlements]),
            greeks=greek_totals([stock.position for stock in stocks], remaining, unsummable),
        )

    def _was_closed(self, position: Position) -> bool:
        return position.quantity == 0 and key_of(position) in self._traded.spread_costs

    def _own_warnings(self, scenario: Scenario, not_held: list[str]) -> list[Notice]:
        notices = self._traded.warnings()
        if not_held:
            notices.append(Notice("not_held", f"`moves` names {listed(not_held)}, which the account does not hold."))
        if scenario.changes_anything and any(trade.stage == "working" for trade in self._snapshot.pending_trades):
            notices.append(_WORKING_ORDERS)
        return notices

    def _warnings_of_data(self) -> list[Notice]:
        notices = [notice for notice in self._snapshot.summary.warnings if notice.code not in _IRRELEVANT_WARNINGS]
        if not self._snapshot.freshness.verified:
            notices.append(UNVERIFIED)
        is_delayed = any(price.delayed for price in self._prices.found.values())
        if is_delayed and all(notice.code != _DELAYED.code for notice in notices):
            notices.append(_DELAYED)
        outages = [failure for failure in self._prices.failures.values() if failure.code != "rejected"]
        if outages:
            notices.append(Notice("no_market_data", f"Some prices could not be fetched. {outages[0]}"))
        return notices


def _quoted_spots(prices: MarketPrices) -> dict[str, Decimal]:
    marks = {key.symbol: price.mark for key, price in prices.found.items() if not key.is_option}
    return {symbol: mark for symbol, mark in marks.items() if mark is not None and mark > 0}


def _interest_rate(snapshot: Snapshot) -> float:
    """The rate that the account's own options are priced at. The simulated market has no interest."""
    if any(notice.code == "simulated_prices" for notice in snapshot.summary.warnings):
        return 0.0
    return INTEREST_RATE


def largest_first(effects: list[Effect]) -> list[Effect]:
    known = [effect for effect in effects if effect.pl]
    known.sort(key=lambda effect: abs(effect.pl or Decimal(0)), reverse=True)
    return [*known, *(effect for effect in effects if effect.pl is None)]
