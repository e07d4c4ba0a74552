"""What a tool is made of."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from portfolio.deadline import Deadline
from schemas.account_kind import AccountKind

if TYPE_CHECKING:
    from portfolio.service import AccountService

Parsed = TypeVar("Parsed")
Arguments = Mapping[str, Any]

# A list is accepted too. The schema does not say so, because some models' APIs refuse an argument of several types.
SYMBOLS_SCHEMA = {"type": "string", "description": "Tickers, separated by commas"}
DATE_SCHEMA = {"type": "string", "description": "YYYY-MM-DD"}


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
    run: Callable[["AccountService", Parsed, Deadline], Awaitable[str]]
    """Returns the answer's JSON text."""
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
    database_arguments: tuple[str, ...] = ()
    """Those of `properties` that are listed only where there is a database."""

    @property
    def trades(self) -> bool:
        """Whether a read-only account must go without it."""
        return self.may_trade and not self.read_only

    def listing(self, account_kind: AccountKind, *, has_database: bool = True) -> dict[str, Any]:
        """The tool's entry in `tools/list`."""
        hidden = () if has_database else self.database_arguments
        properties = {name: schema for name, schema in self.properties.items() if name not in hidden}
        schema: dict[str, Any] = {"type": "object", "properties": properties}
        if self.required:
            schema["required"] = list(self.required)
        return {
            "name": self.name,
            "title": self.title,
            "description": f"{self.description} {self.account_notes.get(account_kind, '')}".rstrip(),
            "inputSchema": schema,
            "annotations": {
                "readOnlyHint": self.read_only,
                "destructiveHint": self.destructive,
                "idempotentHint": self.idempotent,
            },
        }


def no_arguments(given: Arguments) -> None:
    """For a tool that takes none."""
