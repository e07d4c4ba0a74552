"""The screen of `foliocast watch`."""

from collections import deque
from collections.abc import Sequence
from decimal import Decimal

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.text import Text

from foliocast.terminal import tables
from mcp_gateway.answers import largest
from schemas.snapshot import Snapshot
from schemas.times import Clock

BARS = "▁▂▃▄▅▆▇█"
TABLE_FRAME = 3
"""A blank line, the titles and their rule."""


def sparkline(values: Sequence[Decimal]) -> str:
    low, high = min(values), max(values)
    if low == high:
        return BARS[3] * len(values)
    return "".join(BARS[round((value - low) / (high - low) * (len(BARS) - 1))] for value in values)


class LiveView:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._snapshot: Snapshot | None = None
        self._equities: deque[Decimal] = deque(maxlen=500)
        self.trouble = ""

    def show(self, snapshot: Snapshot) -> None:
        self._snapshot, self.trouble = snapshot, ""
        if snapshot.summary.equity is not None:
            self._equities.append(snapshot.summary.equity)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        trouble = [Text(self.trouble, "red")] if self.trouble else []
        if (snapshot := self._snapshot) is None:
            yield from trouble or [Text("Waiting for the first snapshot …")]
            return
        top: list[RenderableType] = [
            tables.heading(snapshot, self._age(snapshot)),
            *trouble,
            *self._trend(options.max_width),
            "",
        ]
        top.append(tables.totals(snapshot))
        bottom = tables.warnings(snapshot)
        taken = len(console.render_lines(Group(*top, *bottom), options.update(height=None)))
        yield Group(*top, *self._lists(snapshot, options.size.height - taken), *bottom)

    def _age(self, snapshot: Snapshot) -> Text:
        now, freshness = self._clock(), snapshot.freshness
        age = f"{max(0, now - freshness.built_at.timestamp()):.1f} s old"
        return Text(f"{age}, stale", "bold red") if now > freshness.fresh_until.timestamp() else Text(age, "green")

    def _trend(self, width: int) -> list[Text]:
        if not (values := list(self._equities)[-max(1, width - 26) :]):
            return []
        change = values[-1] - values[0]
        return [Text.assemble(("Equity ", "dim"), (sparkline(values), "cyan"), " ", tables.gain(change))]

    def _lists(self, snapshot: Snapshot, lines: int) -> list[RenderableType]:
        """Share the lines: each list gets a few, and positions get the rest before recent trades do."""
        positions, pending, recent = snapshot.positions, snapshot.pending_trades, snapshot.recent_trades
        lines -= TABLE_FRAME * (1 + bool(pending) + bool(recent))
        some_pending, some_recent = min(len(pending), max(1, lines // 3)), min(len(recent), max(1, lines // 4))
        room = max(2, lines - some_pending - some_recent)
        shown = positions if len(positions) <= room else largest(positions, room - 1)
        hidden = [Text(f"… and {len(positions) - len(shown):,} smaller", "dim")] if len(shown) < len(positions) else []
        return [
            *tables.positions(shown),
            *hidden,
            *tables.pending(pending[:some_pending], self._clock(), len(pending)),
            *tables.recent(recent[: some_recent + max(0, room - len(positions))]),
        ]
