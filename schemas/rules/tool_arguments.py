"""Which of a call's arguments a tool uses, which it ignores, and which it refuses."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from schemas.errors import Failure, printable
from schemas.rules import arguments

ADDED_BY_CLIENTS = ("toolCallId", "sessionId", "chatInput", "action")
"""n8n adds these to every call. They are the only arguments that a tool which changes something ignores."""
SIDE_ACTIONS = ("buy", "sell", "sell_short")
TRADING_ACTIONS = (*SIDE_ACTIONS, "confirm", "cancel")
"""An `action` with one of these values was meant by the agent. n8n's own is `sendMessage`."""
ACCOUNT_NAMES = ("account", "account_id", "accountid")
"""In any letter case, each of these says which account is meant, and so is never ignored."""
MAX_IGNORED_NAMES = 20


class SortedArguments(NamedTuple):
    """A call's arguments, by what becomes of them."""

    own: dict[str, object]
    """Those that the tool has."""
    ignored: list[str]
    """The names of the rest, fit to be shown in the answer."""
    accounts: dict[str, str]
    """The account that the caller believes it is using, by the name of each argument that says so."""


def sort_arguments(given: Mapping[str, object], known: Collection[str], *, strict: bool) -> SortedArguments:
    """`known` are the tool's arguments. A `strict` one refuses others, because ignoring one could cost money."""
    own = {name: value for name, value in given.items() if name in known}
    accounts = {name: account_named(name, value) for name, value in given.items() if name.lower() in ACCOUNT_NAMES}
    others = {name: value for name, value in given.items() if name not in known and name not in accounts}
    if strict:
        meant = {name: value for name, value in others.items() if not _added_by_client(name, value)}
        _refuse_action_as_side(meant, known)
        arguments.only(meant, known)
    ignored = [printable(name, 60) for name in list(others)[:MAX_IGNORED_NAMES]]
    return SortedArguments(own, ignored, {name: account for name, account in accounts.items() if account is not None})


def refuse_only_unknown(given: SortedArguments, known: Collection[str]) -> None:
    """A 0 can be meant, and so counts as given."""
    if given.ignored and all(arguments.says_nothing(value) or value == [] for value in given.own.values()):
        names = ", ".join(f"`{name}`" for name in given.ignored)
        message = f"This tool does not have {names}, and nothing else was given. Its arguments are: {', '.join(known)}."
        raise Failure("invalid_request", message)


def _refuse_action_as_side(others: Mapping[str, object], known: Collection[str]) -> None:
    """Many brokers call the side `action`, so the refusal says what it is called here."""
    action = str(others.get("action")).strip().lower()
    if action in SIDE_ACTIONS and "side" in known:
        message = "`action` is not an argument. Say whether to buy or sell in `side`, and leave `action` out."
        raise Failure("invalid_request", message)


def _added_by_client(name: str, value: object) -> bool:
    if name == "action" and str(value).strip().lower() in TRADING_ACTIONS:
        return False
    return name in ADDED_BY_CLIENTS


def account_named(name: str, value: object) -> str | None:
    if isinstance(value, str) and not arguments.says_nothing(value):
        return value.strip()  # even "0", which could be an account's id
    if arguments.unset(value):
        return None
    if type(value) is int:  # `isinstance` would also accept a bool
        return str(value)
    raise arguments.refuse(name, value, "an account's id")
