"""How much of an account's cash is free for a new order, and how much of it an order needs."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from schemas.instruments import SHARES_PER_CONTRACT, Instrument
from schemas.rules.collateral import Quantities, option_collateral, short_stock_collateral
from schemas.rules.holdings import Holding, worth
from schemas.rules.matching import Prices
from schemas.rules.order_terms import LegTerms, OrderTerms

NOTHING = Decimal("0.00")


class Need(NamedTuple):
    """What an order asks of an account."""

    dollars: Decimal
    """Its cost and the collateral that it adds. It is never negative: an order frees nothing until it has filled."""
    option_collateral: Decimal
    """What it adds to the collateral of written options. Negative if it frees some."""
    uncovers_calls: bool
    """Whether it would leave a written call with nothing to cover it."""
    reduces: bool
    """Whether it only shrinks positions, and takes away no written option's cover."""


class BuyingPower:
    """Cash, less the collateral of short positions, less what open orders reserve.

    `orders` are oldest first. Any of them may fill or not, so each counts on nothing that another would bring in.
    `prices` need hold only the stocks that are held short.
    """

    def __init__(self, cash: Decimal, holdings: Iterable[Holding], orders: Iterable[OrderTerms], prices: Prices):
        self.cash = cash
        self.orders = list(orders)
        self._holdings = list(holdings)
        self._committed: dict[str, Quantities] = {}
        """By underlying: what is held once the open orders have taken away what they can."""
        self.unknown_because: str | None = None
        """Why the collateral has no figure, as a clause."""

        collateral = NOTHING
        with_written_options = set()
        for holding in self._holdings:
            if holding.quantity >= 0:
                continue
            if holding.instrument.is_option:
                with_written_options.add(holding.instrument.key.symbol)
            else:
                collateral += self._collateral_of_short_stock(holding, prices)
        for symbol in sorted(with_written_options):
            options = option_collateral(self._held[symbol])
            collateral += options.dollars
            if options.uncovered_calls:
                self.unknown_because = f"nothing covers a written call on {symbol}"

        self.free_cash = None if self.unknown_because else cash - collateral
        """The buying power if no order were open."""
        self.reserved: dict[str, Decimal] = {}
        """By order."""
        for order in self.orders:
            self.reserved[order.order_id] = self.need(order).dollars
            self._commit(order)

    @property
    def available(self) -> Decimal | None:
        return None if self.free_cash is None else self.free_cash - sum(self.reserved.values())

    def need(self, order: OrderTerms) -> Need:
        """What one more order needs, both if the open orders fill and if they do not."""
        rises = []
        uncovers_calls = False
        for quantities in self._outcomes(order.underlying):
            before = option_collateral(quantities)
            after = option_collateral(_after(quantities, order.legs))
            rises.append(after.dollars - before.dollars)
            uncovers_calls = uncovers_calls or after.uncovered_calls > before.uncovered_calls
        rise = max(rises)
        only_closes = not any(leg.opens for leg in order.legs)
        return Need(
            dollars=max(order.cost + rise + _short_stock_change(order), NOTHING),
            option_collateral=rise,
            uncovers_calls=uncovers_calls,
            reduces=only_closes and rise <= 0 and not uncovers_calls,
        )

    def most_to_sell(self, leg: LegTerms) -> Decimal:
        """How much of a sale of shares or calls leaves every written call its cover, whichever open orders fill."""
        key = leg.instrument.key
        most = leg.quantity
        for quantities in self._outcomes(key.symbol):
            before = option_collateral(quantities)
            lacking = option_collateral(_after(quantities, [leg])).uncovered_calls - before.uncovered_calls
            if lacking and key.is_option:
                most = min(most, leg.quantity - lacking)
            elif lacking:
                lots_left = (quantities[key] - leg.quantity) // SHARES_PER_CONTRACT
                most = min(most, quantities[key] - (lots_left + lacking) * SHARES_PER_CONTRACT)
        return most

    def held(self, underlying: str) -> Quantities:
        """Of a stock and its options, by their keys."""
        return self._held.get(underlying, {})

    @cached_property
    def _held(self) -> dict[str, dict[Instrument, Decimal]]:
        """By underlying. An account with no order and no written option never needs it."""
        held: dict[str, dict[Instrument, Decimal]] = defaultdict(dict)
        for holding in self._holdings:
            key = holding.instrument.key
            held[key.symbol][key] = holding.quantity
        return held

    def _collateral_of_short_stock(self, holding: Holding, prices: Prices) -> Decimal:
        price = prices.get(holding.instrument.key)
        if price is None or price.mark is None:
            self.unknown_because = f"{holding.instrument} is held short and has no price"
            return NOTHING
        return short_stock_collateral(worth(holding.instrument, holding.quantity, price.mark))

    def _outcomes(self, underlying: str) -> list[Quantities]:
        held = self.held(underlying)
        return [held, self._committed[underlying]] if underlying in self._committed else [held]

    def _commit(self, order: OrderTerms) -> None:
        """Note the legs of an open order, except where they add cover, which a later order must not count on."""
        net: dict[str | None, Decimal] = defaultdict(Decimal)
        for leg in order.legs:
            net[leg.instrument.option_type] += leg.change
        legs = [leg for leg in order.legs if net[leg.instrument.option_type] <= 0]
        if legs:
            self._committed[order.underlying] = _after(self._outcomes(order.underlying)[-1], legs)


def _after(quantities: Quantities, legs: Iterable[LegTerms]) -> Quantities:
    result = dict(quantities)
    for leg in legs:
        key = leg.instrument.key
        result[key] = result.get(key, Decimal(0)) + leg.change
    return result


def _short_stock_change(order: OrderTerms) -> Decimal:
    """The collateral that a short sale adds, or that buying it back frees, at the order's own price."""
    leg = order.legs[0]
    if leg.instrument.is_option:
        return NOTHING
    if leg.side == "sell" and leg.opens:
        return short_stock_collateral(order.cost)
    if leg.side == "buy" and not leg.opens:
        return -short_stock_collateral(order.cost)
    return NOTHING
