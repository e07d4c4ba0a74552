"""The screen of `foliocast watch`."""

from collections import deque
from collections.abc import Sequence
from decimal import Decimal

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.text import Text

from foliocast.terminal import tables
from portfolio.pending import most_important
from portfolio.positions import largest
from schemas.groups import AnySnapshot
from schemas.snapshot import Position
from schemas.times import Clock

BARS = "▁▂▃▄▅▆▇█"
TABLE_FRAME = 3
"""The lines of a table that are not rows: a blank line, the titles and their rule."""
TREND_MARGIN = 26
"""The columns beside the sparkline, for its label and the change in equity."""


def sparkline(values: Sequence[Decimal]) -> str:
    """One bar for each value, from the shortest for the lowest to the tallest for the highest."""
    low = min(values)
    high = max(values)
    if low == high:
        return BARS[3] * len(values)
    tallest = len(BARS) - 1
    heights = [round((value - low) / (high - low) * tallest) for value in values]
    return "".join(BARS[height] for height in heights)


class LiveView:
    """A rich renderable that fits the newest snapshot, and the trend of its equity, to the terminal."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._snapshot: AnySnapshot | None = None
        self._equities: deque[Decimal] = deque(maxlen=500)
        self.trouble = ""
        """An error to show until the next snapshot arrives."""

    def show(self, snapshot: AnySnapshot) -> None:
        self._snapshot = snapshot
        self.trouble = ""
        if snapshot.summary.equity is not None:
            self._equities.append(snapshot.summary.equity)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        snapshot = self._snapshot
        if snapshot is None:
            yield Text(self.trouble, "red") if self.trouble else Text("Waiting for the first snapshot …")
            return
        header = self._header(snapshot, options.max_width)
        footer = tables.warnings(snapshot.summary.warnings)

        def height_of(parts: list[RenderableType]) -> int:
            return len(console.render_lines(Group(*parts), options.update(height=None)))

        room = options.size.height - height_of([*header, *footer])
        lines = room
        lists = self._lists(snapshot, lines)
        while height_of(lists) > room and lines > 0:  # a row that is too wide takes more than one line
            lines -= max(1, (height_of(lists) - room) // 2)
            lists = self._lists(snapshot, lines)
        yield Group(*header, *lists, *footer)

    def _header(self, snapshot: AnySnapshot, width: int) -> list[RenderableType]:
        parts: list[RenderableType] = [tables.heading(snapshot, self._age(snapshot))]
        if self.trouble:
            parts.append(Text(self.trouble, "red"))
        if self._equities:
            parts.append(self._trend(width))
        return [*parts, "", tables.totals(snapshot), *tables.member_totals(snapshot)]

    def _age(self, snapshot: AnySnapshot) -> Text:
        now = self._clock()
        age = max(0, now - snapshot.freshness.built_at.timestamp())
        if now > snapshot.freshness.fresh_until.timestamp():
            return Text(f"{age:.1f} s old, stale", "bold red")
        return Text(f"{age:.1f} s old", "green")

    def _trend(self, width: int) -> Text:
        most_bars = max(1, width - TREND_MARGIN)
        values = list(self._equities)[-most_bars:]
        change = values[-1] - values[0]
        return Text.assemble(("Equity ", "dim"), (sparkline(values), "cyan"), " ", tables.gain(change))

    def _lists(self, snapshot: AnySnapshot, lines: int) -> list[RenderableType]:
        """Share the lines among the three tables.

        Pending trades get up to a third of the rows, and recent trades up to a quarter. Positions get the rest, and
        what they do not need goes to recent trades.
        """
        positions = snapshot.positions
        pending = snapshot.pending_trades
        recent = snapshot.recent_trades

        rows = lines - TABLE_FRAME
        if pending:
            rows -= TABLE_FRAME
        if recent:
            rows -= TABLE_FRAME
        shown_pending = most_important(pending, max(1, rows // 3))
        pending_rows = len(shown_pending)
        recent_rows = min(len(recent), max(1, rows // 4))
        position_rows = max(2, rows - pending_rows - recent_rows)
        spare_rows = max(0, position_rows - len(positions))
        return [
            *_largest_positions(positions, position_rows),
            *tables.pending(shown_pending, self._clock(), out_of=len(pending)),
            *tables.recent(recent[: recent_rows + spare_rows]),
        ]


def _largest_positions(positions: list[Position], rows: int) -> list[RenderableType]:
    """If they do not all fit, the last row says how many are left out."""
    if len(positions) <= rows:
        return tables.positions(positions)
    shown = largest(positions, rows - 1)
    return [*tables.positions(shown), Text(f"… and {len(positions) - len(shown):,} smaller", "dim")]
