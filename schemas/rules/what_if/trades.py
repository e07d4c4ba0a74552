"""Making a what-if's trades on a copy of the snapshot's positions."""

from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal

from msgspec.structs import replace

from schemas.errors import Failure
from schemas.instruments import Instrument, Side, key_of, signed
from schemas.market import Price
from schemas.orders import Order, OrderSide, plain_side
from schemas.rules.amounts import shares_for
from schemas.rules.assembly import total
from schemas.rules.holdings import tidy, worth
from schemas.rules.matching import trade_price
from schemas.rules.option_model import expiry_of
from schemas.rules.what_if import position_kinds
from schemas.rules.what_if.notices import listed
from schemas.rules.what_if.prices import MarketPrices, held_spellings
from schemas.rules.what_if.request import instruments_of, of_trade
from schemas.rules.what_if.results import AssumedFill
from schemas.snapshot import Notice, OptionPosition, Position, Snapshot, StockPosition
from schemas.symbols import is_bond


class TradedPositions:
    """The snapshot's cash and positions after some trades at present prices.

    An instrument has one present price, at which it is valued: the snapshot's if it is held, and otherwise its quote's.
    A trade is as far from that as the ask or the bid is from the quote's own price. So a market that has moved since
    the snapshot gives no gain or loss, and a trade costs only its share of the spread.
    """

    def __init__(self, snapshot: Snapshot, orders: Mapping[int, Order], prices: MarketPrices) -> None:
        """`orders` are by their index in `trades`. Raises a `Failure` that names the first that cannot be made."""
        self.balance = snapshot.account.balance
        self.fills: list[AssumedFill] = []
        self.spread_costs: dict[Instrument, Decimal] = {}
        """What the trades took from the equity, by the key of each instrument that was traded."""
        self._snapshot = snapshot
        self._prices = prices
        self._spellings = held_spellings(snapshot)
        self._rows: dict[Instrument, list[Position]] = defaultdict(list)
        """By key. A backend may list one instrument in several rows, which its first trade merges."""
        for position in snapshot.positions:
            self._rows[key_of(position)].append(position)
        self._would_rest: list[str] = []
        self._without_spread: list[Instrument] = []
        for index, order in orders.items():
            try:
                self._make(index, order)
            except Failure as failure:
                raise of_trade(index, failure) from None

    @property
    def positions(self) -> list[Position]:
        """One that the trades closed is among them, with a quantity of 0."""
        return [row for rows in self._rows.values() for row in rows]

    def warnings(self) -> list[Notice]:
        notices = []
        if self._would_rest:
            message = (
                f"The limit or stop of {listed(self._would_rest)} is not reached at present prices, so a real order "
                "would wait. Here it was made at present prices."
            )
            notices.append(Notice("would_rest", message))
        if self._without_spread:
            message = f"No bid or ask for {listed(self._without_spread)}, so it was traded at its price, at no cost."
            notices.append(Notice("no_spread", message))
        if self.balance < min(Decimal(0), self._snapshot.account.balance):
            message = f"The trades take the cash to {self.balance:,f}. Buying power is not checked."
            notices.append(Notice("negative_balance", message))
        return notices

    def _make(self, index: int, order: Order) -> None:
        sides = [leg.side for leg in order.legs] or [order.side]
        ratios = [leg.ratio for leg in order.legs] or [1]
        net_cost = Decimal(0)
        for named, side, ratio in zip(instruments_of(order), sides, ratios, strict=True):
            position = self._position_in(named)
            price = self._fill_price(position, plain_side(side))
            quantity = ratio * (order.quantity or shares_for(order, price))
            _check_holding(position, side, quantity)
            self._fill(position, plain_side(side), quantity, price)
            net_cost += signed(plain_side(side), ratio * price)
        if not _would_fill(order, net_cost):
            self._would_rest.append(f"`trades[{index}]`")

    def _position_in(self, named: Instrument) -> Position:
        """All that is held of it in one row, whose `current_price` is per share and whose figures are known."""
        key = named.key
        instrument = named._replace(symbol=self._spellings.setdefault(key.symbol, named.symbol))
        self._check_tradable(instrument)
        rows = [row for row in self._rows[key] if row.quantity != 0 or key in self.spread_costs]
        if not rows:
            return self._new_position(instrument)
        merged = replace(
            rows[0], quantity=total(row.quantity for row in rows), market_value=total(row.market_value for row in rows)
        )
        price = position_kinds.price_per_share(merged)
        if price is None or price < 0:
            raise Failure("rejected", f"The snapshot has no quantity or no price per share for {instrument}.")
        return replace(merged, current_price=price)

    def _check_tradable(self, instrument: Instrument) -> None:
        if instrument.expiration is None:
            if is_bond(instrument.symbol):
                raise Failure("rejected", f"{instrument} seems to be a bond, which cannot be traded here.")
        elif expiry_of(instrument.expiration) <= self._snapshot.account.as_of.timestamp():
            raise Failure("rejected", f"{instrument} has expired. Choose a later expiration.")
        elif instrument.key.symbol in position_kinds.unsummable_underlyings(self._snapshot):
            message = f"The account has an adjusted option or an unread row, which may be {instrument}."
            raise Failure("rejected", message)

    def _new_position(self, instrument: Instrument) -> Position:
        quote = self._prices.found.get(instrument.key)
        if quote is None or quote.mark is None or quote.mark < 0:
            cause = self._prices.failures.get(instrument.key) or Failure("rejected", "Check the symbol.")
            raise Failure(cause.code, f"{instrument} has no price. {cause}", cause.retry_after_s)
        return _empty_position(instrument, quote)

    def _fill_price(self, position: Position, side: Side) -> Decimal:
        assert position.current_price is not None
        instrument = Instrument.of(position)
        quote = self._prices.found.get(instrument.key)
        price = trade_price(instrument, side, self._prices.found)
        if quote is None or quote.mark is None or price is None:
            if instrument not in self._without_spread:
                self._without_spread.append(instrument)
            return position.current_price
        cost = max(Decimal(0), signed(side, price - quote.mark))  # a crossed quote is no gain
        return max(Decimal(0), position.current_price + signed(side, cost))

    def _fill(self, position: Position, side: Side, quantity: Decimal, price: Decimal) -> None:
        assert position.quantity is not None and position.market_value is not None
        assert position.current_price is not None
        instrument = Instrument.of(position)
        held = tidy(position.quantity + signed(side, quantity))
        value = worth(instrument, held, position.current_price)
        paid = signed(side, worth(instrument, quantity, price))
        cost = paid - (value - position.market_value)
        self.balance -= paid
        self.spread_costs[instrument.key] = self.spread_costs.get(instrument.key, 0) + cost
        self._rows[instrument.key] = [replace(position, quantity=held, market_value=value)]
        self.fills.append(AssumedFill(**instrument.fields(), side=side, quantity=quantity, price=price))


def _empty_position(instrument: Instrument, quote: Price) -> Position:
    symbol, option_type, strike, expiration = instrument
    nothing = Decimal(0)
    if option_type is None or strike is None or expiration is None:
        return StockPosition(
            symbol=symbol,
            quantity=nothing,
            avg_price=None,
            current_price=quote.mark,
            market_value=nothing,
            unrealized_pl=None,
        )
    return OptionPosition(
        symbol=symbol,
        option_type=option_type,
        strike=strike,
        expiration=expiration,
        quantity=nothing,
        avg_price=None,
        current_price=quote.mark,
        market_value=nothing,
        unrealized_pl=None,
        delta=quote.delta,
        gamma=quote.gamma,
        theta=quote.theta,
        vega=quote.vega,
        iv=quote.iv,
        underlying_price=quote.underlying_price,
    )


def _check_holding(position: Position, side: OrderSide, quantity: Decimal) -> None:
    """As with real orders, none crosses zero."""
    assert position.quantity is not None
    held = position.quantity
    instrument = Instrument.of(position)
    if side == "sell" and quantity > held:
        advice = "To open or add to a short position, or to write an option, use the side `sell_short`."
        raise Failure("rejected", f"Cannot sell {quantity:f} {instrument}: the account would hold {held:f}. {advice}")
    if side == "sell_short" and held > 0:
        message = f"Cannot sell {instrument} short while the account would hold {held:f}. Use the side `sell` first."
        raise Failure("rejected", message)
    if side == "buy" and 0 < -held < quantity:
        advice = "No order crosses zero, so close the short position in a trade of its own."
        raise Failure("rejected", f"Cannot buy {quantity:f} {instrument}: the account is short {-held:f}. {advice}")


def _would_fill(order: Order, net_cost: Decimal) -> bool:
    """`net_cost` is per share, and negative if the order brings money in."""
    side = plain_side(order.side)
    if order.stop_price is not None and net_cost < signed(side, order.stop_price):
        return False
    return order.limit_price is None or net_cost <= signed(side, order.limit_price)
