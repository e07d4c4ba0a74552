"""What only a person in a browser may see and do: approvals, halts and the audit trail."""

import contextlib
import time
from collections.abc import AsyncIterator
from decimal import Decimal

import msgspec

from backends.origin import account_ref
from portfolio.deadline import Deadline
from portfolio.groups.service import AccountOrGroup
from portfolio.orders.oversight import AccountOrder, Oversight
from portfolio.results import no_database
from portfolio.service import AccountService
from portfolio.stored import database_failures
from runtime.tasks import together
from schemas.account_ref import AccountRef
from schemas.audit import AuditLine
from schemas.errors import Failure
from schemas.order_rules import HaltLevel
from schemas.rules.gate.wording import rules_text
from schemas.times import UtcTime

AUDIT_LINES_IN_A_PAGE = 10


class WaitingOrder(msgspec.Struct, frozen=True, kw_only=True):
    """An order that waits for approval."""

    account: str
    trade_id: str
    mode: str
    text: str
    dollars: Decimal | None
    reduces: bool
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
    audit: AuditPage


class Controls:
    """It remembers the accounts that it has met, so that a halt needs only the database. Its methods raise `Failure`.

    `account` is the name of one of a group's accounts, or None for all that the page is of.
    """

    def __init__(self, by: str) -> None:
        self._by = by
        self._oversight: Oversight | None = None
        self._scope: AccountOrGroup | None = None
        # By name. None for a positions export, which has no orders.
        self._accounts: dict[str, AccountRef | None] = {}

    @property
    def available(self) -> bool:
        return self._oversight is not None

    async def meet(self, scope: AccountOrGroup, deadline: Deadline) -> None:
        """Learn how the database knows each account. One that cannot be read is tried again at the next call."""
        if not scope.has_database:
            return
        is_new = scope is not self._scope
        self._scope = scope
        members = _members(scope)
        self._oversight = Oversight(members[0].require_database(), self._by, time.time)
        if is_new or len(self._accounts) < len(members):
            met = await together(
                *(_met(member, deadline) for member in members if is_new or member.name not in self._accounts)
            )
            known = dict(filter(None, met))
            # Without a name, an account goes by its id, which `foliocast account use` changes.
            self._accounts = known if known and not scope.is_group else self._accounts | known

    async def state(self, account: str | None, deadline: Deadline) -> ControlsState:
        accounts = self._chosen(account)
        names = {stored: name for name, stored in accounts.items()}
        async with self._database(deadline) as oversight:
            seen = await oversight.of_accounts(list(names))
        return ControlsState(
            waiting=[_waiting(names[each.account], each) for each in seen.waiting],
            accounts=[
                AccountControls(
                    account=names[stored],
                    rules=rules_text(restrictions.rules),
                    halt=restrictions.halt and restrictions.halt.level,
                    halted_since=restrictions.halt and restrictions.halt.since,
                )
                for stored, restrictions in seen.restrictions.items()
            ],
            audit=await self.audit(account, 0, deadline),
        )

    async def audit(self, account: str | None, offset: int, deadline: Deadline) -> AuditPage:
        ids = [stored.account_id for stored in self._chosen(account).values()]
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
            for stored in self._chosen(account).values():
                await oversight.halt(level, stored.account_id)
        self._require_all_met(account, "halted")

    async def resume(self, account: str | None, deadline: Deadline) -> None:
        async with self._database(deadline) as oversight:
            for stored in self._chosen(account).values():
                await oversight.resume(stored.account_id)
        self._require_all_met(account, "resumed")

    def _chosen(self, account: str | None) -> dict[str, AccountRef]:
        return {name: stored for name, stored in self._accounts.items() if stored and account in (None, name)}

    def _require_all_met(self, account: str | None, done: str) -> None:
        assert self._scope is not None
        names = list(self._scope.members) if self._scope.is_group else list(self._accounts) or ["The account"]
        if account is not None and account not in names:
            raise Failure("invalid_request", "This page has no account of that name.")
        missing = [name for name in names if account in (None, name) and name not in self._accounts]
        if missing:
            message = f"{', '.join(missing)} could not be read, and so was not {done}. Use the command line for it."
            raise Failure("backend_unavailable", message)

    async def _order(self, oversight: Oversight, account: str, trade_id: str) -> AccountOrder:
        for found in await oversight.named(trade_id):
            if found.account == self._accounts.get(account):
                return found
        raise Failure("rejected", "This account has no such order.")

    @contextlib.asynccontextmanager
    async def _database(self, deadline: Deadline) -> AsyncIterator[Oversight]:
        if self._oversight is None:
            raise no_database()
        async with database_failures(deadline):
            yield self._oversight


def _members(scope: AccountOrGroup) -> list[AccountService]:
    return list(scope.members.values()) if scope.is_group else [scope]


async def _met(member: AccountService, deadline: Deadline) -> tuple[str, AccountRef | None] | None:
    try:
        snapshot = (await member.read(deadline)).snapshot
    except Failure:
        return None
    return member.name or snapshot.account.account_id, None if snapshot.is_from_a_file else account_ref(snapshot)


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
        asked_at=order.approval.asked_at,
        lapses_at=order.lapses_at,
    )
