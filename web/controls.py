"""What only a person in a browser may see and do: approvals, halts and the audit trail."""

import contextlib
import time
from collections.abc import AsyncIterator
from decimal import Decimal

import msgspec

from portfolio.deadline import Deadline
from portfolio.groups.service import AccountOrGroup, accounts_of
from portfolio.orders.oversight import AccountOrder, Oversight
from portfolio.results import no_database
from portfolio.stored import database_failures
from schemas.audit import AuditLine
from schemas.errors import Failure
from schemas.order_rules import HaltLevel
from schemas.rules.gate.wording import rules_text
from schemas.times import UtcTime
from web.accounts import PageAccounts

AUDIT_LINES_IN_A_PAGE = 10


class WaitingOrder(msgspec.Struct, frozen=True, kw_only=True):
    """An order that waits for approval, or has it and waits for its agent."""

    account: str
    trade_id: str
    mode: str
    text: str
    dollars: Decimal | None
    reduces: bool
    is_approved: bool
    asked_at: UtcTime
    lapses_at: UtcTime


class AccountControls(msgspec.Struct, frozen=True, kw_only=True):
    """What binds one account."""

    account: str
    rules: str
    halt: HaltLevel | None
    halted_since: UtcTime | None


class AuditPage(msgspec.Struct, frozen=True):
    """Newest first."""

    lines: list[AuditLine]
    next_offset: int | None


class ControlsState(msgspec.Struct, frozen=True, kw_only=True):
    """`audit` is the first page."""

    waiting: list[WaitingOrder]
    accounts: list[AccountControls]
    unread: list[str]
    """The accounts that the page cannot halt, since it has not yet been able to read them."""
    halt_of_all: HaltLevel | None
    """Set by `foliocast halt`."""
    audit: AuditPage


class Controls:
    """Its methods raise `Failure`. `account` is as in `PageAccounts`."""

    def __init__(self, by: str) -> None:
        self._by = by
        self._oversight: Oversight | None = None
        self._accounts = PageAccounts()

    @property
    def available(self) -> bool:
        return self._oversight is not None

    async def use(self, scope: AccountOrGroup, deadline: Deadline) -> None:
        """Act on these accounts from now on."""
        if scope.has_database:
            self._oversight = Oversight(accounts_of(scope)[0].require_database(), self._by, time.time)
            await self._accounts.identify(scope, deadline)

    async def state(self, account: str | None, deadline: Deadline) -> ControlsState:
        accounts = self._accounts.stored(account)
        names = {stored: name for name, stored in accounts.items()}
        async with self._database(deadline) as oversight:
            seen = await oversight.of_accounts(list(names))
        waiting = [_waiting(names[each.account], each) for each in seen.unsent]
        return ControlsState(
            waiting=sorted(waiting, key=lambda order: order.asked_at),
            accounts=[
                AccountControls(
                    account=names[stored],
                    rules=rules_text(restrictions.rules),
                    halt=restrictions.halt and restrictions.halt.level,
                    halted_since=restrictions.halt and restrictions.halt.since,
                )
                for stored, restrictions in seen.restrictions.items()
            ],
            unread=self._accounts.unread(account),
            halt_of_all=seen.halt_of_all and seen.halt_of_all.level,
            audit=await self.audit(account, 0, deadline),
        )

    async def audit(self, account: str | None, offset: int, deadline: Deadline) -> AuditPage:
        ids = [stored.account_id for stored in self._accounts.stored(account).values()]
        async with self._database(deadline) as oversight:
            lines = await oversight.latest_audit_lines(ids, offset, AUDIT_LINES_IN_A_PAGE + 1)
        has_more = len(lines) > AUDIT_LINES_IN_A_PAGE
        return AuditPage(lines[:AUDIT_LINES_IN_A_PAGE], offset + AUDIT_LINES_IN_A_PAGE if has_more else None)

    async def approve(self, account: str, trade_id: str, asked_at: UtcTime, deadline: Deadline) -> None:
        """`asked_at` says which request for approval the person saw."""
        async with self._database(deadline) as oversight:
            found = await self._order(oversight, account, trade_id)
            if found.order.approval is not None and found.order.approval.asked_at != asked_at:
                raise Failure("rejected", f"{trade_id} has changed since it was shown. Look at it again.")
            await oversight.approve(found)

    async def reject(self, account: str, trade_id: str, deadline: Deadline) -> None:
        async with self._database(deadline) as oversight:
            await oversight.reject(await self._order(oversight, account, trade_id))

    async def halt(self, account: str | None, level: HaltLevel, deadline: Deadline) -> None:
        async with self._database(deadline) as oversight:
            of_all = (await oversight.halts()).get(None) if level == "reducing" else None
            if of_all is not None and of_all.level == "all":
                raise Failure("rejected", "Every account is halted. Run `foliocast halt --reducing` to ease that.")
            for stored in self._accounts.stored(account).values():
                await oversight.halt(level, stored.account_id)
        self._require_reached(account, "halted")

    async def resume(self, account: str | None, deadline: Deadline) -> None:
        async with self._database(deadline) as oversight:
            for stored in self._accounts.stored(account).values():
                await oversight.resume(stored.account_id)
        self._require_reached(account, "resumed")

    def _require_reached(self, account: str | None, done: str) -> None:
        unread = self._accounts.unread(account)
        if unread:
            raise Failure("backend_unavailable", f"{', '.join(unread)} could not be read, and so was not {done}.")
        if not self._accounts.stored(account):
            raise Failure("invalid_request", "This page has no such account that trades.")

    async def _order(self, oversight: Oversight, account: str, trade_id: str) -> AccountOrder:
        for found in await oversight.named(trade_id):
            if found.account == self._accounts.stored(account).get(account):
                return found
        raise Failure("rejected", "This account has no such order.")

    @contextlib.asynccontextmanager
    async def _database(self, deadline: Deadline) -> AsyncIterator[Oversight]:
        if self._oversight is None:
            raise no_database()
        async with database_failures(deadline):
            yield self._oversight


def _waiting(name: str, found: AccountOrder) -> WaitingOrder:
    order = found.order
    assert order.approval is not None
    return WaitingOrder(
        account=name,
        trade_id=order.trade_id,
        mode=order.approval.mode,
        text=order.approval.text,
        dollars=order.approval.dollars,
        reduces=order.approval.reduces,
        is_approved=order.state == "approved",
        asked_at=order.approval.asked_at,
        lapses_at=order.lapses_at,
    )
