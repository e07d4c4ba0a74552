"""The life of an order.

planned ──► executed
   │  └───► working ──► executed, or rejected if the account can no longer afford it
   └───────────┴──────► cancelled or expired
"""

from decimal import Decimal
from typing import Literal

from msgspec.structs import replace

from paper_backend import order_checks
from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.order_answers import execution_answer, plan_answer, working_answer
from paper_backend.order_prices import short_stocks
from paper_backend.prices import NO_PRICE
from paper_backend.repository.orders import OrderRepository, OrderRow
from paper_backend.repository.outbox import EVENT_SOURCE, OutboxRepository
from schemas import wire
from schemas.errors import printable
from schemas.events import EventData, TradeStep, trade_event
from schemas.rules.announcements import announcements
from schemas.rules.buying_power import NOTHING, BuyingPower
from schemas.rules.matching import Prices, match
from schemas.rules.order_terms import OrderTerms
from schemas.times import UtcTime
from schemas.trading import PLAN_SECONDS, Cancellation, Execution, OrderProgress, Outcome, Plan


class OrderBook:
    """One account's orders. Call the methods that write inside a transaction, which then holds their events too.

    A change that the rules forbid raises `RequestRefused`. Wherever `prices` are taken, they must hold the stocks that
    the account is short of, because its buying power depends on those.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._account_id = ledger.account_id
        self._orders = OrderRepository(ledger.db)
        self._outbox = OutboxRepository(ledger.db)

    def find(self, trade_id: str) -> OrderRow | None:
        """By the id of the order, or of one of its legs."""
        order = self._orders.find(self._account_id, trade_id)
        # A leg's id is its order's, a hyphen and one digit.
        order_id, _, place = trade_id.rpartition("-")
        if order is not None or len(place) != 1:
            return order
        spread = self._orders.find(self._account_id, order_id)
        if spread is not None and any(leg.trade_id == trade_id for leg in spread.terms.legs):
            return spread
        return None

    def open_orders(self, now: float) -> list[OrderRow]:
        """Plans and working orders, oldest first."""
        return self._orders.open(self._account_id, now)

    def buying_power(self, prices: Prices, now: float) -> BuyingPower:
        return BuyingPower(self.ledger.balance(), self.ledger.holdings(), self._open_terms(now), prices)

    def plan(self, terms: OrderTerms, prices: Prices, now: float, expires_at: float | None = None) -> Plan:
        """Reserve what the order needs, of the buying power and of the holdings, until it is confirmed or lapses."""
        others = self._open_terms(now)
        order_checks.check_room(terms, others, self.ledger)
        order_checks.check_holdings(terms, others, self.ledger)
        order_checks.check_premium(terms)
        power = BuyingPower(self.ledger.balance(), self.ledger.holdings(), others, prices)
        need = power.need(terms)
        order_checks.check_funds(terms, need, power.available, power)
        return self.add_plan(terms, now, expires_at, need.dollars)

    def confirm(
        self, trade_id: str, prices: Prices, now: float, works_until: float | None
    ) -> Execution | OrderProgress:
        """A market order fills at its locked price. Any other fills at `prices` if it can, and otherwise rests.

        A repeat reports the order's present state.
        """
        order = self._existing(trade_id, now)
        if order.status == "working":
            return working_answer(order)
        if order.status == "executed":
            return _execution_of(order)
        if order.status != "planned":
            raise RequestRefused(_how_it_ended(order), 409)
        if not order.terms.rests:
            return self._fill(order, order.terms, prices, now)
        triggered, filled = match(order.terms, False, prices)
        if filled is not None:
            return self._fill(order, filled, prices, now)
        self._check_still_possible(order.terms, prices, now)
        order = order._replace(
            status="working",
            rested=True,
            triggered=triggered,
            expires_at=None if works_until is None else UtcTime.at(works_until),
            check_at=UtcTime.at(int(now) + 1),
        )
        self._orders.update(order)
        answer = working_answer(order)
        self._announce(answer, now)
        return answer

    def cancel(self, trade_id: str, now: float) -> Execution | Cancellation:
        """Release what an order reserves. A repeat gets the first answer again.

        A resting order may fill or end at any moment, so a late cancel of one is no error, and says what is true.
        """
        order = self._existing(trade_id, now)
        if order.status in ("planned", "working"):
            return self._cancel(order, "cancelled", now)
        if order.status == "executed" and order.terms.rests:
            return _execution_of(order)
        if order.status != "executed" and order.answer is not None:
            return wire.decode(order.answer, Cancellation)
        if order.status == "expired" and order.rested:
            return _cancellation(order, order.expires_at, released=NOTHING)
        if order.status == "expired":
            name = printable(order.terms.order_id, 60)
            raise RequestRefused(f"The plan {name} has expired with nothing traded, and needs no cancel.", 409)
        raise RequestRefused(_how_it_ended(order), 409)

    def match(self, order: OrderRow, prices: Prices, now: float) -> OrderRow | None:
        """Fill a working order if these prices reach it. Returns the order if it is still working."""
        triggered, filled = match(order.terms, order.triggered, prices)
        if triggered != order.triggered:
            order = order._replace(triggered=triggered)
            self._orders.update(order)
        if filled is None:
            return order
        try:
            self._fill(order, filled, prices, now)
        except RequestRefused as refusal:
            if self._lacks_price_of_a_short_stock(prices):
                return order  # the next quote may show that the account can afford it
            self.reject(order, str(refusal), now)
        return None

    def reject(self, order: OrderRow, reason: str, now: float) -> None:
        """End an open order on the account's own behalf. It is announced as cancelled, with the reason."""
        self._cancel(order._replace(reason=reason), "rejected", now)

    def expire(self, order: OrderRow, now: float) -> None:
        self._orders.update(order._replace(status="expired"))
        self._add_event("expired", _data_of_end(order), now)

    def add_plan(
        self, terms: OrderTerms, now: float, expires_at: float | None, reserved: Decimal | None = None
    ) -> Plan:
        """Without any check. With no `expires_at`, it lapses after the usual time."""
        expiry = UtcTime.at(now + PLAN_SECONDS if expires_at is None else expires_at)
        self._orders.add(OrderRow(self._account_id, terms, "planned", expiry))
        answer = plan_answer(terms, expiry, reserved)
        self._announce(answer, now)
        return answer

    def add_fill(self, terms: OrderTerms, now: float, *, part_of: str | None = None, reason: str | None = None) -> None:
        """Execute a market order without any check. `part_of` names an order that it is a leg or a part of."""
        answer = self._book_fills(terms, part_of or terms.order_id, now)
        self.add_booked(terms, answer, now, part_of=part_of, reason=reason)

    def add_booked(
        self,
        terms: OrderTerms,
        answer: Execution | None,
        now: float,
        *,
        part_of: str | None = None,
        reason: str | None = None,
    ) -> None:
        """Note and announce a market order whose fills the caller enters. Without an answer, nobody may ask for it."""
        encoded = None if answer is None else wire.encode(answer)
        self._orders.add(OrderRow(self._account_id, terms, "executed", None, reason=reason, answer=encoded))
        if answer is not None:
            self._announce(answer, now, part_of)

    def add_executed(self, terms: OrderTerms, now: float) -> None:
        """Note a market order whose fill is in the books already. It takes the place of any order of the same id."""
        holdings = [self.ledger.holding(leg.instrument) for leg in terms.legs]
        answer = wire.encode(execution_answer(terms, self.ledger.balance(), holdings, now))
        self._orders.delete(self._account_id, terms.order_id)
        self._orders.add(OrderRow(self._account_id, terms, "executed", UtcTime.at(now), answer=answer))

    def forget(self, order: OrderRow) -> None:
        """Remove an order that has no fill, with no event, so that another can take its place."""
        self._orders.delete(self._account_id, order.terms.order_id)

    def _existing(self, trade_id: str, now: float) -> OrderRow:
        """An order whose time is up is expired, whether or not it is marked yet."""
        order = self.find(trade_id)
        if order is None:
            raise RequestRefused(f"This account has no trade {printable(trade_id, 60)}.", 404)
        is_open = order.status in ("planned", "working")
        if is_open and order.expires_at is not None and order.expires_at <= UtcTime.at(now):
            return order._replace(status="expired")
        return order

    def _open_terms(self, now: float) -> list[OrderTerms]:
        return [order.terms for order in self.open_orders(now)]

    def _lacks_price_of_a_short_stock(self, prices: Prices) -> bool:
        return any(prices.get(stock.key, NO_PRICE).mark is None for stock in short_stocks(self.ledger))

    def _check_still_possible(self, terms: OrderTerms, prices: Prices, now: float) -> None:
        """What an order reserves normally ensures this, but a stop can gap, and prices can eat the buying power.

        The order may use its own reserve as far as the cash is there, and beyond it what no other order reserves.
        """
        order_checks.check_holdings(terms, [], self.ledger)
        order_checks.check_premium(terms)
        cash = self.ledger.balance()
        holdings = self.ledger.holdings()
        with_orders = BuyingPower(cash, holdings, self._open_terms(now), prices)
        alone = BuyingPower(cash, holdings, [], prices)
        available = with_orders.available
        if available is not None and alone.free_cash is not None:
            own = with_orders.reserved.get(terms.order_id, NOTHING)
            available = min(alone.free_cash, own + max(available, NOTHING))
        order_checks.check_funds(terms, alone.need(terms), available, alone)

    def _fill(self, order: OrderRow, filled: OrderTerms, prices: Prices, now: float) -> Execution:
        self._check_still_possible(filled, prices, now)
        answer = self._book_fills(filled, filled.order_id, now)
        self._orders.update(order._replace(status="executed", answer=wire.encode(answer)))
        self._announce(answer, now)
        return answer

    def _book_fills(self, filled: OrderTerms, order_id: str, now: float) -> Execution:
        holdings = [self.ledger.book(leg.ticket(), order_id, now) for leg in filled.legs]
        return execution_answer(filled, self.ledger.balance(), holdings, now)

    def _cancel(self, order: OrderRow, status: Literal["cancelled", "rejected"], now: float) -> Cancellation:
        # What an order reserves depends on no price.
        released = self.buying_power({}, now).reserved.get(order.terms.order_id, NOTHING)
        answer = _cancellation(order, UtcTime.at(now), released)
        self._orders.update(order._replace(status=status, answer=wire.encode(answer)))
        self._add_event("cancelled", _data_of_end(order), now)
        return answer

    def _announce(self, answer: Plan | Outcome, now: float, part_of: str | None = None) -> None:
        if self.ledger.announces:
            for step, data, _ in announcements(answer):
                self._add_event(step, data if part_of is None else replace(data, order_id=part_of), now)

    def _add_event(self, step: TradeStep, data: EventData, now: float) -> None:
        if self.ledger.announces:
            self._outbox.add(trade_event(step, self._account_id, data, source=EVENT_SOURCE, time=UtcTime.at(now)))


def _execution_of(order: OrderRow) -> Execution:
    assert order.answer is not None
    return wire.decode(order.answer, Execution)


def _cancellation(order: OrderRow, at: UtcTime | None, released: Decimal) -> Cancellation:
    return Cancellation(
        trade_id=order.terms.order_id, status="cancelled", cancelled_at=at, released_buying_power=released
    )


def _data_of_end(order: OrderRow) -> EventData:
    """The event of an order that ends unfilled has the terms that its plan's had."""
    [planned] = announcements(plan_answer(order.terms, UtcTime.at(0)))
    return replace(planned.data, expires_at=None, reason=order.reason)


def _how_it_ended(order: OrderRow) -> str:
    name = printable(order.terms.order_id, 60)
    if order.status == "rejected":
        return f"The order {name} ended with nothing filled. {order.reason}"
    if order.status != "expired":
        return f"The trade {name} was already {order.status}."
    if order.rested:
        return f"The order {name} expired at {order.expires_at} with nothing filled."
    if order.terms.rests:
        return f"The plan {name} has expired: it had {PLAN_SECONDS} s to be confirmed. Plan again."
    return f"The plan {name} has expired: its price was locked for {PLAN_SECONDS} s. Plan again."
