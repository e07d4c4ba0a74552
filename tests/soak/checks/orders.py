"""Each order of an account: its agents' calls about it, and the requests about it that the gateways sent."""

import math
from dataclasses import dataclass, field

from tests.soak.record import TIMEOUT, exact

PLAN_PATHS = ("/trades", "/orders")
LONGEST_CALL = TIMEOUT + 30
"""How long a call that was not answered may go on in its gateway, with a freeze in the middle."""


@dataclass
class Order:
    id: str
    """The agent's name for it. One that is planned again after an approval has a second id at the backend."""
    plans: dict = field(default_factory=dict)
    """The backend's replies, by its ids."""
    confirms: list = field(default_factory=list)
    cancels: list = field(default_factory=list)
    confirm_requests: list = field(default_factory=list)
    cancel_requests: list = field(default_factory=list)
    fills: list = field(default_factory=list)
    """The numbers of its fills in the ledger, from 1."""

    @property
    def sent_plan(self):
        return self.plans[backend_id(self.confirm_requests[0])]

    @property
    def accepted_at(self):
        """When the backend first said that it has placed the order."""
        return min((each.answered_at for each in self.confirm_requests if each.status == 200), default=math.inf)


def is_plan(request):
    return request.method == "POST" and request.path in PLAN_PATHS


def backend_id(request):
    return request.path.split("/")[2]


def orders_of(account, ledger):
    """By each of their ids."""
    renamed = {}
    for line in map(exact, account.audit):
        if line["action"] == "plan":
            renamed[line["details"]["backend_id"]] = line["trade_id"]
    orders = {}

    def order_named(name):
        own_id = renamed.get(name, name)
        orders[name] = orders.setdefault(own_id, Order(own_id))
        return orders[name]

    for request in account.requests:
        if is_plan(request) and request.status == 200:
            plan = exact(request.reply)
            order_named(plan["trade_id"]).plans[plan["trade_id"]] = plan
        elif request.path.endswith("/confirm"):
            order_named(backend_id(request)).confirm_requests.append(request)
        elif request.method == "DELETE":
            order_named(backend_id(request)).cancel_requests.append(request)
    for event in (exact(stored.text) for stored in account.events):
        if event["type"] == "trade.planned":  # also a plan whose reply was lost
            order_named(event["data"]["trade_id"])
    for call in sorted(account.calls, key=lambda call: call.began):
        if call.tool == "execute_trade":
            order = order_named(call.arguments["trade_id"])
            (order.confirms if call.arguments["action"] == "confirm" else order.cancels).append(call)
    for number, trade in enumerate(ledger.trades, 1):
        order_named(trade["trade_id"]).fills.append(number)
    return orders


def distinct(orders):
    return [order for name, order in orders.items() if name == order.id]


def may_have_sent(call, request):
    """Whether that call can be the cause of the request."""
    return call.gateway == request.sender and call.began <= request.sent_at <= sends_until(call)


def sends_until(call):
    """One with no known outcome may go on after its end."""
    is_open = call.status is None or call.error == "outcome_unknown"
    return call.ended + LONGEST_CALL if is_open else call.ended
