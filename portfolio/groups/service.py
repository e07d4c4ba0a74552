"""`GroupService`: several accounts, read as one."""

import contextlib
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import TYPE_CHECKING, Literal, Self, TypeVar

from portfolio.deadline import Deadline
from portfolio.groups.reads import Reads, SnapshotCombiner, split
from portfolio.results import Answered, GroupAnswered, GroupRead
from portfolio.service import AccountService
from runtime.tasks import together
from schemas.account_kind import AccountKind, FileShare, common_kind, file_share
from schemas.errors import Failure, printable
from schemas.groups import name_key
from schemas.rules.groups.member_answers import MemberAnswers
from schemas.snapshot import Snapshot

if TYPE_CHECKING:
    from portfolio.groups.history import GroupHistory

T = TypeVar("T")

WAIT_FOR_IDS = 1.0
"""How long the first call that names a member waits to learn whether that is also another member's id."""


class GroupService:
    """What goes wrong for the whole group is raised as a `Failure`. One member's trouble is part of the answer."""

    is_group: Literal[True] = True

    def __init__(self, name: str, members: Mapping[str, AccountService], *, simulated: Collection[str] = ()) -> None:
        """`members` are by name, and there is at least one. `simulated` are those known to have such prices."""
        self.name = name
        self.members = members
        self.simulated = simulated
        self._any_member = next(iter(members.values()))
        self.options = self._any_member.options
        self._by_key = {name_key(member_name): member for member_name, member in members.items()}
        self._combiner = SnapshotCombiner(name)
        self._has_asked_for_ids = False

    @property
    def read_only(self) -> bool:
        return all(member.read_only for member in self.members.values())

    @property
    def files(self) -> FileShare:
        return file_share(member.files == "all" for member in self.members.values())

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
        """The member of that name or id, or the group itself."""
        if name_key(account) == name_key(self.name):
            return self
        named = self._by_key.get(name_key(account))
        if named is None and not self._with_known_id(account):
            await self._learn_ids(deadline.halved())  # a member that hangs must leave time for the one that is meant
        elif not self._has_asked_for_ids:
            await self._learn_ids(deadline.halved().within(WAIT_FOR_IDS))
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
        return self.read_from(await self.each(lambda member: member.read(deadline)))

    async def each(self, question: Callable[[AccountService], Awaitable[T]]) -> dict[str, T | Failure]:
        """Ask all members at once. By name."""

        async def ask(member: AccountService) -> T | Failure:
            try:
                return await question(member)
            except Failure as failure:
                return failure

        outcomes = await together(*map(ask, self.members.values()))
        return dict(zip(self.members, outcomes, strict=True))

    def gathered(self, outcomes: Mapping[str, Answered[T] | Failure]) -> GroupAnswered[MemberAnswers[T]]:
        """What the members answered, and the group as they read it for that."""
        reads = {name: each if isinstance(each, Failure) else each.read for name, each in outcomes.items()}
        read, answers = self._summed(reads)
        answered, _ = split(outcomes)
        own = {name: answered[name].answer for name in answers.found}
        return GroupAnswered(MemberAnswers(own, answers.failures, answers.modes), read)

    def read_from(self, reads: Reads) -> GroupRead:
        """For reads of the members that were made already."""
        read, _ = self._summed(reads)
        return read

    def history(self) -> "GroupHistory":
        """Raises `unsupported` if there is no database."""
        from portfolio.groups.history import GroupHistory  # only now, since it loads SQLAlchemy

        self._any_member.require_database()
        return GroupHistory(self)

    def _summed(self, reads: Reads) -> tuple[GroupRead, MemberAnswers[Snapshot]]:
        ids = {name: member.token_check.known_id for name, member in self.members.items()}
        snapshot, answers = self._combiner.of(reads, ids)
        found = [read for read in reads.values() if not isinstance(read, Failure)]
        oldest = self._any_member.aged(min(found, key=lambda read: read.snapshot.freshness.built_at))
        is_stale = any(read.source == "stale" for read in found)
        return GroupRead(snapshot, "stale" if is_stale else oldest.source, oldest.age_ms), answers

    async def _learn_ids(self, deadline: Deadline) -> None:
        async def learn(member: AccountService) -> None:
            with contextlib.suppress(Failure):
                await member.token_check.account_id(deadline)

        await together(*map(learn, self.members.values()))
        self._has_asked_for_ids = True

    def _with_known_id(self, account_id: str) -> list[AccountService]:
        return [member for member in self.members.values() if member.token_check.known_id == account_id]


AccountOrGroup = AccountService | GroupService
"""What a connection or a command is bound to."""


def accounts_of(scope: AccountOrGroup) -> list[AccountService]:
    """A group's members, or the one account."""
    return list(scope.members.values()) if scope.is_group else [scope]
