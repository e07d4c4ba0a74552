"""The `[[group]]` tables of the accounts file, and the names by which they list their accounts."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from foliocast.settings.accounts import AccountSettings
from foliocast.settings.secrets import Bearers, MissingSecret, SecretReader
from schemas.errors import Misconfigured, printable
from schemas.groups import MAX_MEMBERS, MAX_NAME_LENGTH, name_key
from schemas.rules.arguments import says_nothing

MOST_NAMES_SHOWN = 20


class GroupTable(msgspec.Struct):
    """One `[[group]]` table, as the user wrote it."""

    name: str
    accounts: list[str]
    token_env: str | None = None
    token_file: str | None = None
    read_token_env: str | None = None
    read_token_file: str | None = None
    subjects: list[str] = []


@dataclass(frozen=True, kw_only=True)
class GroupSettings:
    """Several accounts that are read as one."""

    name: str
    members: tuple[AccountSettings, ...]
    """Each has a name."""
    token: str | None = field(default=None, repr=False)
    """Only an HTTP gateway needs it, so any other command runs even if it is missing."""
    bearers: Bearers = field(default_factory=Bearers)

    @property
    def label(self) -> str:
        return f"the group {self.name}"

    @property
    def entry(self) -> Hashable:
        """As for an account."""
        return name_key(self.name)

    @property
    def member_names(self) -> tuple[str, ...]:
        return tuple(str(member.name) for member in self.members)

    @property
    def can_trade(self) -> bool:
        return any(member.can_trade for member in self.members)


def checked_name(key: str, text: str) -> str:
    name = text.strip()
    if not name.isprintable() or len(name) > MAX_NAME_LENGTH or says_nothing(name):
        raise Misconfigured(
            f"`{key}` must have 1 to {MAX_NAME_LENGTH} printable characters, and be no word for nothing, such as null. "
            f"It is {printable(name, MAX_NAME_LENGTH)!r}."
        )
    return name


def accounts_by_name(accounts: Sequence[AccountSettings]) -> dict[str, AccountSettings]:
    """By the key of each name, and of each paper account's id. Raises `Misconfigured` if one could mean two."""
    found: dict[str, AccountSettings] = {}
    for account in accounts:
        names = [account.name] if account.name else []
        if account.paper:
            names.append(account.paper.account_id)
        for name in names:
            earlier = found.setdefault(name_key(name), account)
            if earlier is not account:
                raise Misconfigured(
                    f"Two accounts are called {name!r}. List each account once, and give each a `name` of its own."
                )
    return found


def group_of(table: GroupTable, by_name: dict[str, AccountSettings], secrets: SecretReader) -> GroupSettings:
    name = checked_name("name", table.name)
    if name_key(name) in by_name:
        raise Misconfigured(f"An account is called {name!r} too. Give the group another `name`.")
    if not 1 <= len(table.accounts) <= MAX_MEMBERS:
        raise Misconfigured(f"`accounts` must have from 1 to {MAX_MEMBERS} names, not {len(table.accounts):,}.")
    members = [_member(member_name, by_name) for member_name in table.accounts]
    _refuse_overlaps(members)
    bearers = secrets.bearers(table)
    token = None
    try:
        token = secrets.token("token", table.token_env, table.token_file)
    except MissingSecret as error:
        bearers = replace(bearers, missing=(str(error), *bearers.missing))
    return GroupSettings(name=name, members=tuple(members), token=token, bearers=bearers)


def listed_names(names: Sequence[str]) -> str:
    shown = ", ".join(names[:MOST_NAMES_SHOWN]) or "none"
    return shown if len(names) <= MOST_NAMES_SHOWN else f"{shown} and {len(names) - MOST_NAMES_SHOWN:,} more"


def _member(name: str, by_name: dict[str, AccountSettings]) -> AccountSettings:
    account = by_name.get(name_key(name))
    if account is None:
        known = list(dict.fromkeys(each.name for each in by_name.values() if each.name))
        raise Misconfigured(
            f"`accounts` has {printable(name, MAX_NAME_LENGTH)!r}, and no [[account]] has that `name`. "
            f"The names are: {listed_names(known)}."
        )
    return account


def _refuse_overlaps(members: Sequence[AccountSettings]) -> None:
    """What is in a group twice would be counted twice."""
    [(name, count)] = Counter(member.name for member in members).most_common(1)
    if count > 1:
        raise Misconfigured(f"`accounts` has {name!r} twice.")
    parts_by_path: dict[Path, dict[str | None, str | None]] = defaultdict(dict)
    for member in members:
        if member.holdings:
            parts_by_path[member.holdings.path.resolve()][member.name] = member.holdings.part
    for parts in parts_by_path.values():
        distinct_parts = set(parts.values()) - {None}  # a member with no part takes the whole file
        if len(parts) > 1 and len(distinct_parts) < len(parts):
            raise Misconfigured(
                f"{' and '.join(map(repr, parts))} read the same file, which would be counted twice. "
                "Give each a `holdings_account` of its own."
            )
