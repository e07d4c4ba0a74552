"""Reading a broker's rows a field at a time, so that one odd field costs that field and not the snapshot."""

import contextlib
from decimal import Decimal, InvalidOperation
from typing import Any, TypeVar

from schemas.errors import printable
from schemas.instruments import Side
from schemas.snapshot import MAX_ID_LENGTH, Notice
from schemas.times import Time
from schemas.wire import is_amount

T = TypeVar("T", bound=Time)

MAX_WARNINGS = 10
UNKNOWN = "UNKNOWN"
"""The symbol of a position that has none. Its value still counts."""


class RowWarnings:
    """What was only partly understood."""

    def __init__(self) -> None:
        self._notes: dict[str, None] = {}

    def add(self, note: str) -> None:
        self._notes[printable(note)] = None

    def warnings(self) -> list[Notice]:
        notes = list(self._notes)
        if len(notes) > MAX_WARNINGS:
            notes[MAX_WARNINGS:] = [f"And {len(notes) - MAX_WARNINGS} more."]
        return [Notice("odd_row", note) for note in notes]


class Row:
    """A JSON object. A field that is absent, null or empty is None; one that cannot be read is also noted."""

    def __init__(self, fields: object, name: str = "", oddities: RowWarnings | None = None) -> None:
        self.fields: dict[str, Any] = fields if isinstance(fields, dict) else {}
        self.name, self._oddities = name, oddities or RowWarnings()

    def odd(self, what: str) -> None:
        self._oddities.add(f"{self.name}: {what}.")

    def has(self, field: str) -> bool:
        return self.fields.get(field) not in (None, "")

    def text(self, field: str) -> str:
        value = self.fields.get(field)
        return str(value).strip()[: MAX_ID_LENGTH // 2] if type(value) in (str, int) else ""

    def number(self, field: str, *, needed: bool = False) -> Decimal | None:
        if type(value := self.fields.get(field)) in (str, int, Decimal):
            with contextlib.suppress(InvalidOperation):
                if is_amount(number := Decimal(value)):  # type: ignore[arg-type]
                    return number
        self._unreadable(field, needed)
        return None

    def positive(self, field: str) -> Decimal | None:
        """A price where 0 stands for none."""
        return number if (number := self.number(field)) and number > 0 else None

    def count(self, field: str) -> int | None:
        return None if (number := self.number(field)) is None or number < 0 else int(number)

    def time(self, field: str, kind: type[T], *, needed: bool = False) -> T | None:
        """ISO 8601, or milliseconds since the epoch."""
        with contextlib.suppress(ValueError, OverflowError, OSError):
            if type(value := self.fields.get(field)) is int:
                return kind.at(value / 1000) if value > 0 else None
            return kind.parse(self.text(field))
        self._unreadable(field, needed)
        return None

    def side(self, field: str) -> Side | None:
        word = self.text(field).lower()
        return "buy" if word.startswith("buy") else "sell" if word.startswith("sell") else None

    def child(self, field: str) -> "Row":
        return Row(self.fields.get(field), self.name, self._oddities)

    def children(self, field: str) -> list["Row"]:
        if not isinstance(rows := self.fields.get(field), list):
            self._unreadable(field, False)
            return []
        return [Row(row, self.name, self._oddities) for row in rows]

    def _unreadable(self, field: str, needed: bool) -> None:
        if needed or self.has(field):
            self.odd(f"`{field}` {'cannot be read' if self.has(field) else 'is missing'}")
