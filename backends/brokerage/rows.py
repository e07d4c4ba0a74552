"""Reading a broker's rows a field at a time, so that one unreadable field does not fail the whole snapshot."""

import contextlib
from datetime import date
from decimal import Decimal, InvalidOperation
from typing import Any, TypeVar

from schemas.errors import printable
from schemas.instruments import Side
from schemas.snapshot import MAX_ID_LENGTH, Notice
from schemas.times import Time
from schemas.wire import is_amount, is_negligible

T = TypeVar("T", bound=Time)

MAX_WARNINGS = 10


class RowWarnings:
    """Collects a warning for each thing in a broker's reply that was only partly understood."""

    def __init__(self) -> None:
        self._messages: dict[str, None] = {}
        """Used as a set that keeps its order."""

    def add(self, message: str) -> None:
        self._messages[printable(message)] = None

    def notices(self) -> list[Notice]:
        """The first `MAX_WARNINGS` of them, and a count of the rest."""
        messages = list(self._messages)[:MAX_WARNINGS]
        omitted = len(self._messages) - len(messages)
        if omitted:
            messages.append(f"And {omitted} more.")
        return [Notice("odd_row", message) for message in messages]


class Row:
    """A JSON object from a broker, whose accessors never raise.

    A field that is absent, null or empty reads as None. So does one that cannot be read, which also adds a warning.
    With `required`, an absent field adds one too.
    """

    def __init__(self, fields: object, name: str = "", warnings: RowWarnings | None = None) -> None:
        """Anything but an object is an empty row. `name` begins each warning; without `warnings` they are dropped."""
        self.fields: dict[str, Any] = fields if isinstance(fields, dict) else {}
        self._name = name
        self._warnings = warnings or RowWarnings()

    def warn(self, problem: str) -> None:
        self._warnings.add(f"{self._name}: {problem}.")

    def has(self, field: str) -> bool:
        return self.fields.get(field) not in (None, "")

    def text(self, field: str, *, limit: int | None = MAX_ID_LENGTH // 2) -> str:
        """A string or an integer as text, and anything else as "". It is cut short, since two may make up one id.

        A message is read with no `limit`, because a secret that was cut in two would not be redacted.
        """
        value = self.fields.get(field)
        if type(value) not in (str, int):  # `isinstance` would take a boolean for an integer
            return ""
        return str(value).strip()[:limit]

    def number(self, field: str, *, required: bool = False) -> Decimal | None:
        value: Any = self.fields.get(field)
        if type(value) in (str, int, Decimal):
            with contextlib.suppress(InvalidOperation):
                number = Decimal(value)
                if is_amount(number):
                    return number
                if is_negligible(number):
                    return Decimal(0)
        self._warn_unreadable(field, required=required)
        return None

    def positive(self, field: str) -> Decimal | None:
        """A number above 0. Brokers write 0 for a price that they do not have."""
        number = self.number(field)
        if number is None or number <= 0:
            return None
        return number

    def count(self, field: str) -> int | None:
        """A whole number that is not negative."""
        number = self.number(field)
        if number is None or number < 0:
            return None
        return int(number)

    def time(self, field: str, kind: type[T]) -> T | None:
        """A time in ISO 8601, or in milliseconds since the epoch, where 0 stands for none."""
        value = self.fields.get(field)
        with contextlib.suppress(ValueError, OverflowError, OSError):
            if type(value) is int:
                return kind.at(value / 1000) if value > 0 else None
            return kind.parse(self.text(field))
        self._warn_unreadable(field)
        return None

    def day(self, field: str) -> date | None:
        """A date, which may be written with a time. One that cannot be read adds no warning."""
        with contextlib.suppress(ValueError):
            return date.fromisoformat(self.text(field)[:10])
        return None

    def side(self, field: str) -> Side | None:
        """The side of an instruction such as `buy`, `sell_short` or `SELL_TO_OPEN`."""
        instruction = self.text(field).lower()
        if instruction.startswith("buy"):
            return "buy"
        if instruction.startswith("sell"):
            return "sell"
        return None

    def child(self, field: str) -> "Row":
        """A nested object, which warns under this row's name."""
        return Row(self.fields.get(field), self._name, self._warnings)

    def children(self, field: str) -> list["Row"]:
        """A list of nested objects, which warn under this row's name."""
        items = self.fields.get(field)
        if not isinstance(items, list):
            self._warn_unreadable(field)
            return []
        return [Row(item, self._name, self._warnings) for item in items]

    def _warn_unreadable(self, field: str, *, required: bool = False) -> None:
        if self.has(field):
            self.warn(f"`{field}` cannot be read")
        elif required:
            self.warn(f"`{field}` is missing")
