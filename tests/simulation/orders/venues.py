"""The three kinds of venue as a gateway sees them, over a network that loses and delays requests and replies."""

import asyncio
import contextvars
import json

from backends.protocol import ServerInfo
from runtime.tasks import together
from schemas.broker_orders import LegReport, OrderReport
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.market import Quote
from schemas.times import NewYorkTime, UtcTime
from schemas.trading import Cancellation, Execution, OrderProgress, Plan
from tests.simulation.loop import now
from tests.simulation.orders.hosts import arrive_after
from tests.simulation.orders.market import LOCK_SECONDS, PlatformPlan, account_replies, average_price, term_fields
from tests.simulation.orders.record import HALF_SPREAD, Request, Terms
from tests.simulation.world import ACCOUNT

LATEST_ARRIVAL = 40
FAULTS = ("unreachable", "request_lost", "reply_lost", "reply_lost", "late", "late")
CURRENT_CALL = contextvars.ContextVar("the agent's call on whose behalf a task runs")


def terms_of(order):
    return Terms(order.symbol, order.side, order.quantity, order.limit_price, order.stop_price)


class Link:
    """One process's connection to the venue."""

    def __init__(self, market, host):
        self.market = market
        self.host = host

    async def get(self, action, timeout=10):
        market = self.market

        def serve():
            if now() < market.down_until or market.random.random() < market.fault_rate / 10:
                raise Failure("backend_unavailable", "The venue answered 503.")
            return action()

        try:
            async with asyncio.timeout(timeout):
                return await self.host.call(serve, market.latency)
        except TimeoutError:
            raise Failure("backend_unavailable", "The venue did not answer in time.") from None

    async def send(self, action, timeout, places=None):
        """`places` is the agent's id of the order that it may place. `action` is then given the `Request`."""
        market = self.market
        random = market.random
        await self.host.step()
        fate = random.choice(FAULTS) if random.random() < market.fault_rate else "answered"
        if fate == "unreachable" or now() < market.down_until:
            raise Failure("backend_unavailable", "The venue cannot be reached. Nothing was sent.")
        arguments = []
        if places is not None:
            arguments.append(Request(places, CURRENT_CALL.get(), now(), fate))
            market.record.requests += arguments
        delay = random.uniform(0, LATEST_ARRIVAL if fate == "late" else market.latency)
        round_trip = delay + random.uniform(0.001, market.latency)
        if fate != "request_lost":
            reply = arrive_after(delay, lambda: action(*arguments))
        is_answered = fate == "answered" and round_trip < timeout
        await asyncio.sleep(round_trip if is_answered else min(timeout, random.choice([0.1, 2, timeout])))
        await self.host.step()
        if not is_answered:
            raise Failure("outcome_unknown", "The venue did not answer.")
        return reply.result()()


class ReadPort(Link):
    """Implements `Backend`."""

    cost = 5
    fingerprint = "token"
    forwards_token = False
    server = ServerInfo("http://simulated")

    async def identify(self):
        return await self.get(lambda: ACCOUNT)

    async def holdings(self):
        return account_replies(*await together(self.get(self.market.balances), self.get(self.market.pending)))

    async def history(self):
        return await self.get(self.market.history)

    async def quotes(self, symbols):
        return await self.get(lambda: {symbol: self._quote(symbol) for symbol in symbols})

    def _quote(self, symbol):
        if now() < self.market.no_quotes_until:
            raise Failure("rate_limited", "The venue answered 429.", 1)
        last = self.market.price(symbol)
        return Quote(symbol=symbol, last=last, bid=last - HALF_SPREAD, ask=last + HALF_SPREAD, as_of=None)


class BrokerPort(Link):
    """What both brokers have of `BrokerOrders`."""

    async def check(self, order, timeout):
        return []

    async def look_up(self, order_id, timeout):
        return await self.get(lambda: _report(self.market.orders[order_id]), timeout)

    async def cancel(self, order_id, timeout):
        market = self.market

        def take():
            delay = market.random.choice([0, 0.2, 5])
            asyncio.get_running_loop().call_later(delay, market.end, market.orders[order_id], "cancelled")

        await self.send(take, timeout)

    def place(self, order, request):
        if self.market.random.random() < 0.05:
            raise Failure("rejected", "The broker refused the order.")
        return self.market.place(self.market.new_id(), terms_of(order.order), request)


class BrokerWithIds(BrokerPort):
    """It refuses an id that it has seen, as Alpaca does, and its adapter then reports the earlier order."""

    refuses_duplicates = True

    async def prepare(self, order, timeout):
        return ""

    async def submit(self, order, timeout):
        def take(request):
            earlier = self._with_id(order.trade_id)
            return _report(earlier[0] if earlier else self.place(order, request))

        return await self.send(take, timeout, places=order.trade_id)

    async def find(self, order, prepared, timeout):
        return await self.get(lambda: list(map(_report, self._with_id(order.trade_id))), timeout)

    def _with_id(self, trade_id):
        return [order for order in self.market.record.orders if order.request and order.request.trade_id == trade_id]


class BrokerWithoutIds(BrokerPort):
    """As at Schwab, each submit makes an order, and a lost one can only be sought by its terms in a list that lags."""

    refuses_duplicates = False

    async def prepare(self, order, timeout):
        began = now()
        equal = await self.get(lambda: self._equal(order, began), timeout)
        return json.dumps([began, [each.order_id for each in equal]])

    async def submit(self, order, timeout):
        return await self.send(lambda request: self.place(order, request).order_id, timeout, places=order.trade_id)

    async def find(self, order, prepared, timeout):
        began, earlier = json.loads(prepared)

        def search():
            return [_report(each) for each in self._equal(order, began) if each.order_id not in earlier]

        return await self.get(search, timeout)

    def _equal(self, order, around):
        latest = min(around + 300, now() - self.market.lags.orders)
        terms = terms_of(order.order)
        return [
            each for each in self.market.record.orders if each.terms == terms and around - 60 <= each.arrived <= latest
        ]


class PlatformPort(Link):
    """Implements `TradingBackend`. A plan locks its price, and is placed by the first confirm that reaches it."""

    async def plan(self, order, timeout):
        market = self.market
        terms = terms_of(order)
        planned_again = CURRENT_CALL.get().trade_id

        def take():
            plan_id = market.new_id()
            price = terms.limit or terms.stop or market.price_for(terms)
            market.plans[plan_id] = PlatformPlan(terms, price, now() + LOCK_SECONDS)
            market.agent_ids[plan_id] = planned_again or plan_id
            return Plan(
                trade_id=plan_id,
                quantity=terms.quantity,
                price=price,
                total=terms.quantity * price,
                expires_at=UtcTime.at(now() + LOCK_SECONDS),
                status="pending",
                **term_fields(terms),
            )

        return await self.send(take, timeout)

    async def confirm(self, trade_id, timeout):
        market = self.market

        def take(request):
            plan = market.plans.pop(trade_id, None)
            if plan is not None and now() < plan.expires:
                market.place(trade_id, plan.terms, request, plan.price if plan.terms.is_market else None)
            order = market.orders.get(trade_id)
            if order is None or order.state not in ("open", "filled"):
                raise Failure("rejected", "The plan has expired, or was cancelled.")
            return _outcome(order)

        return await self.send(take, timeout, places=market.agent_ids[trade_id])

    async def cancel(self, trade_id, timeout):
        market = self.market

        def take():
            market.plans.pop(trade_id, None)
            order = market.orders.get(trade_id)
            if order is None:
                return Cancellation(trade_id=trade_id, status="cancelled")
            market.end(order, "cancelled")
            return _outcome(order)

        return await self.send(take, timeout)


def _report(order):
    leg = LegReport(Instrument(order.terms.symbol), order.filled(), average_price(order))
    ended_at = None if order.state == "open" else UtcTime.at(order.ended)
    return OrderReport(order.order_id, order.state, order.filled(), (leg,), ended_at=ended_at)


def _outcome(order):
    fields = term_fields(order.terms) | {"trade_id": order.order_id, "quantity": order.terms.quantity}
    if order.state == "open":
        return OrderProgress(status="working", filled_quantity=order.filled(), **fields)
    if order.state != "filled":
        return Cancellation(trade_id=order.order_id, status="cancelled")
    return Execution(
        status="executed",
        executed_price=average_price(order),
        executed_at=NewYorkTime.at(order.ended),
        **{name: fields[name] for name in ("trade_id", "symbol", "side", "quantity")},
    )
