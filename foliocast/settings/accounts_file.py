"""The file `FOLIOCAST_CONFIG`, which lists many accounts. It holds the names of variables, and never a secret."""

import contextlib
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from foliocast.settings.account_table import AccountTable, read_account
from foliocast.settings.accounts import AccountSettings
from foliocast.settings.groups import GroupSettings, GroupTable, accounts_by_name, group_of
from foliocast.settings.secrets import SecretReader
from runtime.variables import Variables
from schemas.errors import Misconfigured, printable
from schemas.groups import name_key

MAX_ACCOUNTS = 10_000
MAX_FILE_MIB = 8

TableT = TypeVar("TableT", bound=msgspec.Struct)

Tables = tuple[list[Any], list[Any]]
"""Those of the accounts and those of the groups, as they were written."""


class BadAccountsFile(Misconfigured):
    """The file is missing or wrong, or a secret that it names is missing."""


class AccountsFile(NamedTuple):
    """What the file lists, in its order."""

    accounts: tuple[AccountSettings, ...]
    groups: tuple[GroupSettings, ...] = ()
    files: tuple[Path, ...] = ()
    """The file itself, and each of a secret that it names."""
    tables: Tables | None = None


def accounts_file_path(variables: Variables) -> Path | None:
    try:
        return variables.file("FOLIOCAST_CONFIG")
    except Misconfigured as error:
        raise BadAccountsFile(str(error)) from None


def read_accounts_file(
    path: Path, variables: Variables, rate_limit: float | None, *, allow_missing: bool, tables: Tables | None
) -> AccountsFile:
    """`rate_limit` is FOLIOCAST_RATE_LIMIT, which applies to each account that sets no limit of its own.

    `allow_missing` and `tables` are as in `read_settings`.
    """
    secrets = SecretReader(path.parent, variables)
    where = f"FOLIOCAST_CONFIG ({path})"
    account_tables, group_tables = tables or _read_tables(path, where)
    accounts = []
    for number, fields in enumerate(account_tables, start=1):
        with _errors_of(f"{where}, account {number}"):
            table = _converted(fields, AccountTable)
            account = read_account(number, table, secrets, variables, rate_limit, allow_missing=allow_missing)
            warnings = tuple(f"{where}, account {number}: {sentence}" for sentence in account.warnings)
            accounts.append(replace(account, warnings=warnings))
    with _errors_of(where):
        by_name = accounts_by_name(accounts)
    groups: dict[str, GroupSettings] = {}
    for number, fields in enumerate(group_tables, start=1):
        with _errors_of(f"{where}, group {number}"):
            group = group_of(_converted(fields, GroupTable), by_name, secrets)
            if groups.setdefault(name_key(group.name), group) is not group:
                raise Misconfigured(f"An earlier group is called {group.name!r} too.")
    with _errors_of(where):
        _check_subjects([*accounts, *groups.values()])
    return AccountsFile(tuple(accounts), tuple(groups.values()), (path, *secrets.files), (account_tables, group_tables))


def _check_subjects(scopes: Sequence[AccountSettings | GroupSettings]) -> None:
    owners: dict[str, AccountSettings | GroupSettings] = {}
    for scope in scopes:
        for subject in scope.bearers.subjects:
            earlier = owners.setdefault(subject, scope)
            if earlier is not scope:
                raise Misconfigured(
                    f"{earlier.label} and {scope.label} both have the subject {subject!r}. "
                    "To give it several accounts, list it in a group of them alone."
                )


def _converted(fields: object, kind: type[TableT]) -> TableT:
    keys = fields.keys() if isinstance(fields, dict) else ()  # `convert` refuses what is no table
    for key in keys:
        if key not in kind.__struct_fields__:
            raise Misconfigured(f"It has the unknown field `{key}`. The keys are: {', '.join(kind.__struct_fields__)}.")
    return msgspec.convert(fields, kind, strict=False)


@contextlib.contextmanager
def _errors_of(where: str) -> Iterator[None]:
    try:
        yield
    except (msgspec.ValidationError, Misconfigured) as error:
        raise BadAccountsFile(f"{where}: {printable(str(error), 2000)}") from None


def _read_tables(path: Path, where: str) -> Tables:
    try:
        if path.stat().st_size > MAX_FILE_MIB * 2**20:
            raise BadAccountsFile(f"{where} is over {MAX_FILE_MIB} MiB.")
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise BadAccountsFile(f"{where} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadAccountsFile(f"{where} cannot be read as TOML: {printable(str(error))}.") from None
    for key in document:
        if key not in ("account", "group"):
            raise BadAccountsFile(f"{where} has {printable(key)!r}. It takes only [[account]] and [[group]] tables.")
    accounts = document.get("account")
    if not isinstance(accounts, list) or not 1 <= len(accounts) <= MAX_ACCOUNTS:
        raise BadAccountsFile(f"{where} must have from 1 to {MAX_ACCOUNTS:,} tables that begin with [[account]].")
    groups = document.get("group", [])
    if not isinstance(groups, list):
        raise BadAccountsFile(f"{where} must begin each group with [[group]], in double brackets.")
    if len(groups) > MAX_ACCOUNTS:
        raise BadAccountsFile(f"{where} has over {MAX_ACCOUNTS:,} groups.")
    return accounts, groups
