"""`OrderRecords`: running one account's transactions, and doing what must follow each."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from sqlalchemy import Connection

from database.access import Database
from portfolio.orders.transaction import OrderTransaction
from schemas.account_ref import AccountRef
from schemas.audit import AuditLine
from schemas.held_orders import HeldOrders
from schemas.order_rules import NO_RULES, OrderRules
from schemas.times import Clock

log = logging.getLogger(__name__)

T = TypeVar("T")
Step = Callable[[OrderTransaction], T]


class Written(NamedTuple, Generic[T]):
    """What a step returned, and the account's held orders if it changed them."""

    result: T
    held: HeldOrders | None


@dataclass(frozen=True)
class OrderRecords:
    """Its methods raise `DatabaseUnavailable`, and whatever the step raises. `by` is who asks."""

    database: Database
    account: AccountRef
    by: str
    clock: Clock
    own_rules: OrderRules = NO_RULES

    async def read(self, step: Step[T]) -> T:
        return await self.database.read(lambda connection: step(self._begin(connection, writes=False)))

    async def write(self, step: Step[T]) -> Written[T]:
        """Each line of the audit trail also goes to the log, once it is committed."""

        def work(connection: Connection) -> tuple[Written[T], list[AuditLine]]:
            transaction = self._begin(connection, writes=True)
            result = step(transaction)
            return Written(result, transaction.finish()), transaction.lines

        written, lines = await self.database.write(work)
        log_lines(lines)
        return written

    def _begin(self, connection: Connection, *, writes: bool) -> OrderTransaction:
        return OrderTransaction(connection, self.account, self.own_rules, self.by, self.clock, writes=writes)


def log_lines(lines: Iterable[AuditLine]) -> None:
    for line in lines:
        fields = {"account": line.account_id, "action": line.action, "trade_id": line.trade_id, "by": line.by}
        log.info("%s", line.text, extra={"fields": {name: value for name, value in fields.items() if value}})
