"""`OrderTransaction`: one account's orders, rules and audit trail, within one transaction of the database."""

import dataclasses
import uuid
from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property

from msgspec.structs import replace
from sqlalchemy import Connection

from database import accounts, outbox
from database.orders import audit, held, restrictions, rows
from portfolio.orders.facts import Facts
from schemas.account_ref import AccountRef
from schemas.audit import Action, AuditLine
from schemas.gated_orders import GatedOrder, OrderState
from schemas.held_orders import HeldOrders
from schemas.order_rules import OrderRules, Restrictions
from schemas.rules.gate.approval import notification_id
from schemas.rules.gate.commitments import LONGEST_LAG
from schemas.rules.gate.judging import Judgement, Situation, judge
from schemas.rules.gate.snapshot_merge import held_order
from schemas.times import Clock, UtcTime, new_york_midnight


class OrderTransaction:
    """One that writes holds the account's lock, so what it reads stays true until it commits."""

    def __init__(
        self, connection: Connection, account: AccountRef, own_rules: OrderRules, by: str, clock: Clock, *, writes: bool
    ) -> None:
        self.account = account
        self._connection = connection
        self._own_rules = own_rules
        self._by = by
        self._writes = writes
        if writes:
            self._number = accounts.lock(connection, account)
        else:
            self._number = accounts.find(connection, account) or accounts.NO_ACCOUNT
        self.now = UtcTime.at(clock())
        self.lines: list[AuditLine] = []
        """Those that it has added to the audit trail."""
        self._found: dict[str, GatedOrder | None] = {}
        self._held_changed = False

    @cached_property
    def restrictions(self) -> Restrictions:
        if self._writes:
            restrictions.hold_off_halts(self._connection)
        halt = restrictions.halt_of(self._connection, self.account.account_id)
        return Restrictions(self.stored_rules().tightened_by(self._own_rules), halt)

    def stored_rules(self) -> OrderRules:
        return restrictions.rules_of(self._connection, self._number)

    def store_rules(self, rules: OrderRules) -> None:
        restrictions.set_rules(self._connection, self._number, rules)

    def find(self, trade_id: str) -> GatedOrder | None:
        """By any of its ids."""
        if trade_id not in self._found:
            self._found[trade_id] = rows.find(self._connection, self._number, trade_id)
        return self._found[trade_id]

    def placed(self) -> list[GatedOrder]:
        """The orders that were sent and are not known to have ended, newest first."""
        return rows.placed(self._connection, self._number, self.now)

    def denied_and_locked(self) -> list[GatedOrder]:
        return rows.denied_and_locked(self._connection, self._number, self.now)

    def audited_within(self, span: timedelta, action: Action) -> int:
        return audit.count_since(self._connection, self.account.account_id, action, UtcTime.of(self.now - span))

    def count(self, states: Sequence[OrderState]) -> int:
        return rows.count(self._connection, self._number, states, self.now)

    def judge(self, order: GatedOrder, facts: Facts) -> Judgement:
        """Raises what `judging.judge` does."""
        situation = Situation(
            restrictions=self.restrictions,
            snapshot=facts.read,
            market_cost=facts.market_cost(order),
            price_failure=next(iter(facts.prices.failures.values()), None),
            now=self.now,
        )
        if facts.snapshot is not None:
            after = UtcTime.of(min(self.now, facts.snapshot.freshness.built_at) - LONGEST_LAG)
            own_orders = rows.in_underlying(self._connection, self._number, order.order.symbol, after)
            situation = dataclasses.replace(situation, own_orders=own_orders)
        if self.restrictions.rules.max_daily is not None:
            midnight = UtcTime.at(new_york_midnight(self.now.timestamp()))
            counted = self.find(order.trade_id) if order.state == "sending" else None
            day_total = rows.day_total(self._connection, self._number, midnight, without=counted)
            situation = dataclasses.replace(situation, day_total=day_total)
        return judge(order, situation)

    def add(self, order: GatedOrder) -> GatedOrder:
        order = replace(order, changed_at=self.now)
        rows.add(self._connection, self._number, order)
        self._found = {order.trade_id: order}
        self._held_changed |= held_order(order) is not None
        return order

    def save(self, order: GatedOrder) -> GatedOrder:
        """Returns it as it is now stored."""
        before = self.find(order.trade_id)
        assert before is not None
        order = replace(order, revision=before.revision + 1, changed_at=self.now)
        rows.save(self._connection, self._number, order, order.ids - before.ids)
        self._found = {order.trade_id: order}
        self._held_changed |= held_order(order) != held_order(before)
        return order

    def audit(self, action: Action, trade_id: str | None, text: str, **details: object) -> None:
        """A detail that is None is left out."""
        line = AuditLine(
            time=self.now,
            account_id=self.account.account_id,
            action=action,
            trade_id=trade_id,
            by=self._by,
            text=text,
            details={name: value for name, value in details.items() if value is not None},
        )
        audit.add(self._connection, line)
        self.lines.append(line)

    def notify(self, text: str, while_waiting: GatedOrder | None = None) -> None:
        """A worker sends it to FOLIOCAST_NOTIFY. With an order, it does so only while that waits for approval."""
        event_id = uuid.uuid4().hex
        if while_waiting is not None:
            event_id = notification_id(while_waiting, event_id)
        outbox.add(self._connection, self._number, event_id, outbox.EVERY_URL, text.encode(), self.now)

    def finish(self) -> HeldOrders | None:
        """Returns what snapshots must now show, if that has changed."""
        if not self._held_changed:
            return None
        held.note_change(self._connection, self._number, self.now)
        return held.read(self._connection, self._number, self.now)
