"""A snapshot as the text of an answer."""

import heapq
import math
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec.structs import asdict, replace

from schemas import wire
from schemas.instruments import Instrument
from schemas.snapshot import Notice, OptionPosition, Position, Snapshot, StockPosition

Source = Literal["snapshot", "direct", "stale"]


class Prepared:
    """A snapshot that is encoded once, however often it is read."""

    def __init__(self, snapshot: Snapshot, max_positions: int) -> None:
        self.snapshot, self.freshness, self._max_positions = snapshot, snapshot.freshness, max_positions
        self.built_at = snapshot.freshness.built_at.timestamp()

    @cached_property
    def halves(self) -> tuple[str, str]:
        """The text before and after the place where `freshness` takes more fields."""
        fields = _capped(self.snapshot, self._max_positions)
        head = {name: fields.pop(name) for name in ("schema_version", "account", "summary", "freshness")}
        return wire.encode(head).decode().removesuffix("}}"), wire.encode(fields).decode().removeprefix("{")


class Reading(NamedTuple):
    prepared: Prepared
    source: Source
    age_ms: int

    def status(self) -> str:
        """The answer of `portfolio_status`."""
        head, tail = self.prepared.halves
        return f'{head},"age_ms":{self.age_ms},"source":"{self.source}"}},{tail}'

    def page(self, symbols: Collection[str], offset: int, size: int) -> str:
        """The answer of `list_positions`. The order is by name, so that moving prices do not shuffle the pages."""
        snapshot = self.prepared.snapshot
        rows: list[Position] = [
            *sorted(snapshot.stock_positions, key=Instrument.of),
            *sorted(snapshot.option_positions, key=Instrument.of),
        ]
        rows = [row for row in rows if not symbols or row.symbol in symbols]
        end = offset + size if size else len(rows)
        answer = {
            "stock_positions": [row for row in rows[offset:end] if isinstance(row, StockPosition)],
            "option_positions": [row for row in rows[offset:end] if isinstance(row, OptionPosition)],
            "freshness": {**asdict(snapshot.freshness), "age_ms": self.age_ms, "source": self.source},
            "next_offset": end if end < len(rows) else None,
        }
        return wire.encode(answer).decode()


def largest(positions: Sequence[Position], most: int) -> list[Position]:
    """By absolute market value. A position of unknown value might be the largest."""
    return heapq.nlargest(most, positions, key=lambda p: math.inf if p.market_value is None else abs(p.market_value))


def _capped(snapshot: Snapshot, most: int) -> dict[str, object]:
    positions = snapshot.positions
    if not most or len(positions) <= most:
        return asdict(snapshot)
    kept = {id(position) for position in largest(positions, most)}
    omitted = len(positions) - most
    notice = Notice(
        "omitted",
        f"The {omitted:,} smallest of {len(positions):,} positions are left out. The summary covers them all, "
        "and list_positions pages through them.",
    )
    capped = replace(
        snapshot,
        summary=replace(snapshot.summary, warnings=[*snapshot.summary.warnings, notice]),
        stock_positions=[position for position in snapshot.stock_positions if id(position) in kept],
        option_positions=[position for position in snapshot.option_positions if id(position) in kept],
    )
    return {**asdict(capped), "omitted_positions": omitted}
