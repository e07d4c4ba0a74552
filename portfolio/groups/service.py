"""`GroupService`: several accounts, read as one."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Literal, Self, TypeVar

from backends.origin import account_ref
from portfolio.deadline import Deadline
from portfolio.results import Answered, GroupAnswered, GroupRead, SnapshotRead
from portfolio.service import AccountService
from runtime.tasks import together
from schemas.account_kind import AccountKind, common_kind
from schemas.errors import Failure, printable
from schemas.groups import GroupSnapshot, name_key
from schemas.rules.groups.parts import Parts
from schemas.rules.groups.snapshots import combine
from schemas.snapshot import Snapshot

if TYPE_CHECKING:
    from portfolio.groups.history import GroupHistory

T = TypeVar("T")


class GroupService:
    """What goes wrong for the whole group is raised as a `Failure`. One member's trouble is part of the answer."""

    is_group: Literal[True] = True

    def __init__(self, name: str, members: Mapping[str, AccountService]) -> None:
        """`members` are by name, and there is at least one."""
        self.name = name
        self.members = members
        self._any_member = next(iter(members.values()))
        self.options = self._any_member.options
        self._by_key = {name_key(member_name): member for member_name, member in members.items()}
        # The last group snapshot, and those that it was made of. It is kept only if no member was missing.
        self._last: tuple[list[Snapshot], GroupSnapshot] | None = None

    @property
    def read_only(self) -> bool:
        return all(member.read_only for member in self.members.values())

    @property
    def has_database(self) -> bool:
        return self._any_member.has_database

    @property
    def account_kind(self) -> AccountKind:
        """Of the members that can trade."""
        return common_kind(member.account_kind for member in self.members.values() if not member.read_only)

    def new_deadline(self) -> Deadline:
        return self._any_member.new_deadline()

    async def select(self, account: str, deadline: Deadline, argument: str = "account") -> AccountService | Self:
        """The member of that name or id, or the group itself. A name needs no backend to answer."""
        if name_key(account) == name_key(self.name):
            return self
        named = self._by_key.get(name_key(account))
        if named is None and not self._with_known_id(account):
            await together(*(_learn_id(member, deadline) for member in self.members.values()))
        matching = self._with_known_id(account)
        if named is not None and named not in matching:
            matching.append(named)
        if len(matching) == 1:
            return matching[0]
        given = f"`{argument}` is '{printable(account, 60)}'"
        if matching:
            names = " and ".join(str(member.name) for member in matching)
            raise Failure("invalid_request", f"{given}, which could mean {names}. Give a name that is no account's id.")
        raise Failure("invalid_request", f"{given}, but the accounts of {self.name} are: {', '.join(self.members)}.")

    async def read(self, deadline: Deadline) -> GroupRead:
        """Each member is read at once, as `AccountService.read` does it."""
        return self.combined(await self.each(lambda member: member.read(deadline)))

    async def each(self, question: Callable[[AccountService], Awaitable[T]]) -> dict[str, T | Failure]:
        """Ask all members at once. By name."""

        async def ask(member: AccountService) -> T | Failure:
            try:
                return await question(member)
            except Failure as failure:
                return failure

        outcomes = await together(*map(ask, self.members.values()))
        return dict(zip(self.members, outcomes, strict=True))

    def gathered(self, outcomes: Mapping[str, Answered[T] | Failure]) -> GroupAnswered[Parts[T]]:
        """What the members answered, and the group as they read it for that."""
        reads = {name: each if isinstance(each, Failure) else each.read for name, each in outcomes.items()}
        parts = self._parts(reads)
        answers = {
            name: each.answer
            for name, each in outcomes.items()
            if name in parts.found and not isinstance(each, Failure)
        }
        return GroupAnswered(Parts(answers, parts.failures, parts.modes), self.combined(reads))

    def combined(self, reads: Mapping[str, SnapshotRead | Failure]) -> GroupRead:
        """`reads` has every member. While they bring the same snapshots, the group's is the same object too."""
        found = [read for read in reads.values() if not isinstance(read, Failure)]
        snapshots = [read.snapshot for read in found]
        if self._last is not None and _are_the_same(self._last[0], snapshots):
            snapshot = self._last[1]
        else:
            ids = {name: member.token_check.known_id for name, member in self.members.items()}
            snapshot = combine(self.name, self._parts(reads), ids)
            self._last = (snapshots, snapshot) if snapshot.is_whole else None
        oldest = self._any_member.aged(min(found, key=lambda read: read.snapshot.freshness.built_at))
        is_stale = any(read.source == "stale" for read in found)
        return GroupRead(snapshot, "stale" if is_stale else oldest.source, oldest.age_ms)

    def history(self) -> "GroupHistory":
        """Raises `unsupported` if there is no database."""
        from portfolio.groups.history import GroupHistory  # only now, since it loads SQLAlchemy

        self._any_member.require_database()
        return GroupHistory(self)

    def none_answered(self, failures: Mapping[str, Failure]) -> Failure:
        """An outage must not look like an empty group."""
        first = next(iter(failures.values()))
        if all(str(failure) == str(first) for failure in failures.values()):
            return first
        causes = " ".join(f"{name}: {failure}" for name, failure in failures.items())
        message = f"No account of {self.name} could be read. {causes}"
        if all(failure.code == first.code for failure in failures.values()):
            return Failure(first.code, message, first.retry_after_s)
        return Failure("backend_unavailable", message)

    def _parts(self, reads: Mapping[str, SnapshotRead | Failure]) -> Parts[Snapshot]:
        found: dict[str, Snapshot] = {}
        failures: dict[str, Failure] = {}
        names_by_account: dict[object, str] = {}
        for name, read in reads.items():
            if isinstance(read, Failure):
                failures[name] = read
                continue
            account = account_ref(read.snapshot) or read.snapshot.account.account_id
            earlier = names_by_account.setdefault(account, name)
            if earlier == name:
                found[name] = read.snapshot
            else:
                message = f"It is the same account as {earlier}. Correct or remove one of them in FOLIOCAST_CONFIG."
                failures[name] = Failure("invalid_request", message)
        if not found:
            raise self.none_answered(failures)
        return Parts(found, failures, {name: snapshot.account.mode for name, snapshot in found.items()})

    def _with_known_id(self, account_id: str) -> list[AccountService]:
        return [member for member in self.members.values() if member.token_check.known_id == account_id]


Scope = AccountService | GroupService
"""What a connection or a command is bound to."""


async def _learn_id(member: AccountService, deadline: Deadline) -> None:
    """A member that hangs gets half of the time, so that the rest is left for the one that is meant."""
    with contextlib.suppress(Failure):
        await member.token_check.account_id(deadline.halved())


def _are_the_same(earlier: list[Snapshot], later: list[Snapshot]) -> bool:
    return len(earlier) == len(later) and all(one is other for one, other in zip(earlier, later, strict=True))
