"""`Oversight`: what a person does about orders. It needs only the database, so it works while all else is down."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection

from database import accounts
from database.access import Database
from database.orders import audit, held, restrictions, rows
from portfolio.orders import steps
from portfolio.orders.records import OrderRecords, Step, log_lines
from portfolio.orders.transaction import OrderTransaction
from schemas.account_ref import AccountRef
from schemas.audit import Action, AuditLine
from schemas.errors import Failure
from schemas.gated_orders import GatedOrder
from schemas.order_rules import NO_RULES, Halt, HaltLevel, OrderRules, Restrictions
from schemas.rules.gate import answers, approval
from schemas.times import Clock, UtcTime

WORKER_PATIENCE = 1.5
"""How long a decision waits for a worker to announce it, so that the next read shows it."""
LOOK_EVERY = 0.05


class AccountOrder(NamedTuple):
    """An order, and whose it is."""

    account: AccountRef
    order: GatedOrder


class Prompt(NamedTuple):
    """For an MCP client to put to its user. `secret` must come back with the answer, and is good for one."""

    order: GatedOrder
    secret: str


class AccountsState(NamedTuple):
    """Of some accounts, at one moment."""

    unsent: list[AccountOrder]
    """Those that wait for approval, and those that have it."""
    restrictions: dict[AccountRef, Restrictions]
    halt_of_all: Halt | None


class Oversight:
    """`by` is who decides. Its methods raise `DatabaseUnavailable`, and `rejected` for a decision that is too late."""

    def __init__(self, database: Database, by: str, clock: Clock = time.time) -> None:
        self._database = database
        self._by = by
        self._clock = clock

    async def waiting(self) -> list[AccountOrder]:
        """Of all accounts, oldest first."""
        found = await self._database.read(
            lambda connection: rows.in_state(connection, "awaiting_approval", self._now())
        )
        return [AccountOrder(*each) for each in found]

    async def approved(self) -> list[AccountOrder]:
        """Those whose approval holds, and that their agent has yet to confirm again."""
        return [AccountOrder(*each) for each in await self._database.read(partial(_still_approved, now=self._now()))]

    async def of_accounts(self, chosen: Sequence[AccountRef]) -> AccountsState:
        def work(connection: Connection) -> AccountsState:
            now = self._now()
            unsent = rows.in_state(connection, "awaiting_approval", now) + _still_approved(connection, now)
            bound = {
                account: OrderTransaction(
                    connection, account, NO_RULES, self._by, self._clock, writes=False
                ).restrictions
                for account in chosen
            }
            own = [AccountOrder(account, order) for account, order in unsent if account in bound]
            return AccountsState(own, bound, restrictions.all_halts(connection).get(None))

        return await self._database.read(work)

    async def named(self, trade_id: str) -> list[AccountOrder]:
        """In any state. Accounts on two platforms can each have an order of that id."""
        return [AccountOrder(*each) for each in await self._database.read(partial(rows.named, trade_id=trade_id))]

    async def approve(self, shown: AccountOrder) -> GatedOrder:
        """It holds only if the order is still what the person was shown."""
        return await self._decide(shown.account, partial(_approve, shown.order))

    async def reject(self, shown: AccountOrder) -> GatedOrder:
        """It also takes back an approval, as long as the order has not been sent."""
        return await self._decide(shown.account, partial(_reject, shown.order.trade_id))

    async def prompt(self, account: AccountRef, trade_id: str) -> Prompt:
        """It ends any earlier prompt for the order."""
        written = await self._records(account).write(partial(_prompt, trade_id))
        return written.result

    async def answer_prompt(self, account: AccountRef, trade_id: str, secret: str, approves: bool | None) -> None:
        """None leaves the order waiting. The confirm that follows announces the change."""
        await self._records(account).write(partial(_answer_prompt, trade_id, secret, approves))

    async def halt(self, level: HaltLevel, account_id: str | None = None) -> None:
        stopped = (
            "All new orders are halted." if level == "all" else "New orders are halted, but for those that reduce."
        )
        change = partial(restrictions.halt, account_id=account_id, level=level, now=self._now())
        await self._change_halts(change, "halt", account_id, stopped, {"level": level})

    async def resume(self, account_id: str | None = None) -> None:
        change = partial(restrictions.resume, account_id=account_id, now=self._now())
        await self._change_halts(change, "resume", account_id, "Trading is resumed.", {})

    async def halts(self) -> dict[str | None, Halt | None]:
        """By account id, and under None that of all accounts. An account has None if it was resumed alone."""
        return await self._database.read(restrictions.all_halts)

    async def halt_of(self, account: AccountRef) -> Halt | None:
        return await self._database.read(partial(restrictions.halt_of, account_id=account.account_id))

    async def rules(self) -> dict[AccountRef, OrderRules]:
        return await self._database.read(restrictions.all_rules)

    async def clear_rules(self, account: AccountRef) -> None:
        """A gateway whose own settings have rules still keeps to those, and stores them when it next starts."""
        await self._records(account).write(partial(steps.replace_rules, rules=NO_RULES))

    async def account_ids(self) -> list[str]:
        """Of every account that the database has heard of."""
        return await self._database.read(accounts.ids)

    async def audit_lines(self, since: UtcTime | None = None) -> AsyncIterator[AuditLine]:
        """Oldest first."""
        place: audit.Place | None = audit.Place(since or UtcTime.at(0))
        while place is not None:
            lines, place = await self._database.read(partial(audit.page, after=place))
            for line in lines:
                yield line

    async def latest_audit_lines(self, account_ids: Sequence[str], offset: int, count: int) -> list[AuditLine]:
        """Newest first."""
        return await self._database.read(partial(audit.latest, account_ids=account_ids, offset=offset, count=count))

    async def _decide(self, account: AccountRef, step: Step[GatedOrder]) -> GatedOrder:
        order, changed = await self._records(account).write(step)
        for _ in range(int(WORKER_PATIENCE / LOOK_EVERY)):
            if changed is None or await self._database.read(partial(_is_copied, account, changed.version)):
                break
            await asyncio.sleep(LOOK_EVERY)
        return order

    async def _change_halts(
        self,
        change: Callable[[Connection], None],
        action: Action,
        account_id: str | None,
        text: str,
        details: dict[str, str],
    ) -> None:
        def work(connection: Connection) -> AuditLine:
            change(connection)
            line = AuditLine(
                time=self._now(), account_id=account_id, action=action, by=self._by, text=text, details=details
            )
            audit.add(connection, line)
            return line

        log_lines([await self._database.write(work)])

    def _records(self, account: AccountRef) -> OrderRecords:
        return OrderRecords(self._database, account, self._by, self._clock)

    def _now(self) -> UtcTime:
        return UtcTime.at(self._clock())


def _still_approved(connection: Connection, now: UtcTime) -> list[tuple[AccountRef, GatedOrder]]:
    found = rows.in_state(connection, "approved", now)
    return [(account, order) for account, order in found if not approval.has_lapsed(order, now)]


def _approve(shown: GatedOrder, transaction: OrderTransaction) -> GatedOrder:
    order = _waiting(transaction, shown.trade_id)
    assert order.approval is not None
    if shown.approval is None or shown.approval.asked_at != order.approval.asked_at:
        raise Failure("rejected", f"{order.trade_id} has changed since it was shown. Look at it again.")
    transaction.audit("approval", order.trade_id, order.approval.text, dollars=order.approval.dollars)
    return transaction.save(approval.approved(order, transaction.now))


def _reject(trade_id: str, transaction: OrderTransaction) -> GatedOrder:
    order = transaction.find(trade_id)
    if order is None or order.state != "approved":
        order = _waiting(transaction, trade_id)
    assert order.approval is not None
    transaction.audit("denial", order.trade_id, order.approval.text)
    return transaction.save(replace(order, state="denied", busy_until=None, ended_at=transaction.now))


def _prompt(trade_id: str, transaction: OrderTransaction) -> Prompt:
    secret = secrets.token_urlsafe(24)
    order = _with_prompt_key(_waiting(transaction, trade_id), _digest(secret))
    return Prompt(transaction.save(order), secret)


def _answer_prompt(trade_id: str, secret: str, approves: bool | None, transaction: OrderTransaction) -> None:
    found = transaction.find(trade_id)
    if approves is False and found is not None and found.state == "approved":
        # It was approved elsewhere while the question was open. The later word counts, and stopping needs no secret.
        _reject(trade_id, transaction)
        return
    order = _waiting(transaction, trade_id)
    assert order.approval is not None
    if not secrets.compare_digest(order.approval.prompt_key or "", _digest(secret)):
        raise Failure("rejected", "That answers no question that is open.")
    if approves is None:
        transaction.save(_with_prompt_key(order, None))
    elif approves:
        _approve(order, transaction)
    else:
        _reject(order.trade_id, transaction)


def _waiting(transaction: OrderTransaction, trade_id: str) -> GatedOrder:
    order = transaction.find(trade_id)
    if order is None:
        raise answers.unknown(trade_id)
    obstacle = approval.why_not_waiting(order, transaction.now)
    if obstacle:
        raise Failure("rejected", obstacle)
    return order


def _with_prompt_key(order: GatedOrder, key: str | None) -> GatedOrder:
    assert order.approval is not None
    return replace(order, approval=replace(order.approval, prompt_key=key))


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _is_copied(account: AccountRef, version: int, connection: Connection) -> bool:
    number = accounts.find(connection, account)
    return number is None or held.is_copied(connection, number, version)
