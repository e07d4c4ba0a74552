"""Each function removes one of the gate's safeguards."""

from decimal import Decimal

from database.orders import rows
from portfolio.orders import steps, venues
from portfolio.orders.transaction import OrderTransaction
from schemas.errors import Failure
from schemas.order_rules import OrderRules
from schemas.rules.gate import approval, judging, limits


def without_reserving_the_days_total(monkeypatch):
    """An order counts only once the venue has answered."""
    count_of = rows.count_of
    monkeypatch.setattr(rows, "count_of", lambda order: None if order.state == "sending" else count_of(order))


def without_reserving_the_holdings(monkeypatch):
    """An order holds its shares only once the venue has answered."""
    in_underlying = rows.in_underlying

    def answered(*arguments):
        return [order for order in in_underlying(*arguments) if order.state != "sending"]

    monkeypatch.setattr(rows, "in_underlying", answered)


def without_the_second_check(monkeypatch):
    """The four limits are checked only at the plan."""
    claim = steps.claim

    def claim_without_limits(transaction, *arguments):
        restrictions = transaction.restrictions
        # One rule stays set, since a platform's order that no rule binds is not checked against the holdings either.
        only_approval = OrderRules(max_order=Decimal(10**9), approve_over=restrictions.rules.approve_over)
        transaction.restrictions = restrictions._replace(rules=only_approval)
        return claim(transaction, *arguments)

    monkeypatch.setattr(steps, "claim", claim_without_limits)


def without_approval(monkeypatch):
    monkeypatch.setattr(judging, "needs_approval", lambda *_: False)


def without_voiding_approvals(monkeypatch):
    monkeypatch.setattr(approval, "why_void", lambda *_: None)


def without_halts(monkeypatch):
    monkeypatch.setattr(limits, "check_halt", lambda *_, **__: None)


def without_the_position_limit(monkeypatch):
    monkeypatch.setattr(limits, "check_position", lambda *_: None)


def without_stored_rules(monkeypatch):
    """Nothing then binds the gateway that was started without rules."""
    monkeypatch.setattr(OrderTransaction, "stored_rules", lambda _: OrderRules())


def without_the_audit_trail(monkeypatch):
    monkeypatch.setattr(OrderTransaction, "audit", lambda *_, **__: None)


def without_caution_at_a_broker_without_ids(monkeypatch):
    monkeypatch.setattr(venues.BrokerVenue, "refuses_duplicates", True)


def without_doubt_after_a_lost_reply(monkeypatch):
    """A send whose outcome is unknown is taken to have failed."""
    send = venues.BrokerVenue.send

    async def send_or_fail(*arguments):
        try:
            return await send(*arguments)
        except Failure as failure:
            raise Failure("rejected", str(failure)) from None

    monkeypatch.setattr(venues.BrokerVenue, "send", send_or_fail)
