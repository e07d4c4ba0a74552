"""What a tool is made of."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from mcp import types

from mcp_gateway.client_call import ClientCall
from portfolio.deadline import Deadline
from schemas.account_kind import AccountKind

if TYPE_CHECKING:
    from portfolio.groups.service import GroupService
    from portfolio.service import AccountService

Parsed = TypeVar("Parsed")
Arguments = Mapping[str, Any]
Answer = str | types.InputRequiredResult
"""JSON text, or a question for the client's user."""

MOST_NAMES_LISTED = 12


@dataclass(frozen=True, kw_only=True)
class Tool(Generic[Parsed]):
    """What a model is told about one tool, and what the tool does."""

    name: str
    title: str
    description: str
    account_notes: Mapping[AccountKind, str] = field(default_factory=dict)
    """What the description goes on to say for each kind of account."""
    parse: Callable[[Arguments], Parsed]
    """Checks the arguments in `properties`, and is given no others. It does no I/O, and raises `invalid_request`."""
    refuses_only_unknown: bool = False
    """Whether a call with only unknown arguments is refused, since its answer would pass for the one that was meant."""
    run: Callable[["AccountService", Parsed, Deadline], Awaitable[str]] | None = None
    """Returns the answer's JSON text."""
    run_for_client: Callable[["AccountService", Parsed, Deadline, ClientCall], Awaitable[Answer]] | None = None
    """In place of `run`, for a tool that must know who calls it."""
    run_for_group: Callable[["GroupService", Parsed, Deadline], Awaitable[str]] | None = None
    """The same for a whole group. A tool without it needs `account`."""
    group_note: str = ""
    """What the description goes on to say to a group's agent."""
    group_properties: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Those of `properties` that have another schema for a group."""
    properties: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each argument's JSON Schema."""
    required: tuple[str, ...] = ()
    read_only: bool = True
    """Whether it changes nothing. Any other tool refuses an argument that it does not have."""
    may_trade: bool = True
    """False for a tool that changes something, and yet can place no order."""
    destructive: bool = False
    idempotent: bool = True
    needs_database: bool = False
    database_note: str = ""
    """What the description goes on to say where there is a database."""
    database_arguments: tuple[str, ...] = ()
    """Those of `properties` that are listed only where there is a database."""
    unlisted_arguments: tuple[str, ...] = ()
    """Those that are never listed, because they are not for a model."""
    meta: dict[str, Any] | None = None
    """The listing's `_meta`."""

    @property
    def trades(self) -> bool:
        """Whether a read-only account must go without it."""
        return self.may_trade and not self.read_only

    def listing(
        self, account_kind: AccountKind, *, has_database: bool = True, member_names: Sequence[str] = ()
    ) -> dict[str, Any]:
        """The tool's entry in `tools/list`. `member_names` are the names of a group's accounts."""
        hidden = self.unlisted_arguments + (() if has_database else self.database_arguments)
        properties = {name: schema for name, schema in self.properties.items() if name not in hidden}
        required = list(self.required)
        sentences = [
            self.description,
            self.database_note if has_database else None,
            self.account_notes.get(account_kind),
        ]
        if member_names:
            properties |= {**self.group_properties, "account": self._account_schema(member_names)}
            sentences.append(self.group_note)
            if self.run_for_group is None:
                required.append("account")
        schema: dict[str, Any] = {"type": "object", "properties": properties}
        if required:
            schema["required"] = required
        listed = {
            "name": self.name,
            "title": self.title,
            "description": " ".join(filter(None, sentences)),
            "inputSchema": schema,
            "annotations": {
                "readOnlyHint": self.read_only,
                "destructiveHint": self.destructive,
                "idempotentHint": self.idempotent,
            },
        }
        return listed if self.meta is None else {**listed, "_meta": self.meta}

    def _account_schema(self, member_names: Sequence[str]) -> dict[str, Any]:
        names = ", ".join(member_names) if len(member_names) <= MOST_NAMES_LISTED else "see portfolio_status"
        default = "" if self.run_for_group is None else ". Leave it out for all"
        return {"type": "string", "description": f"An account's name or id: {names}{default}"}


def no_arguments(given: Arguments) -> None:
    """For a tool that takes none."""
