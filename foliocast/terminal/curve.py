"""A curve through points in time, drawn in block characters."""

import bisect
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal

HEIGHT = 10
MAX_WIDTH = 100
BLOCKS = " ▁▂▃▄▅▆▇█"
PLAIN_BLOCKS = " ___..::#"
"""For a terminal that takes only ASCII."""

Points = Sequence[tuple[datetime, Decimal]]


def lines(points: Points, width: int, *, ascii_only: bool = False) -> list[str]:
    """The highest and the lowest value label the left edge, and the first and the last time the bottom."""
    lowest = min(value for _, value in points)
    highest = max(value for _, value in points)
    labels = {HEIGHT - 1: f"{highest:,.2f}", 0: f"{lowest:,.2f}"}
    margin = max(map(len, labels.values()))
    columns = max(2, min(width, MAX_WIDTH) - margin - 1)
    blocks = PLAIN_BLOCKS if ascii_only else BLOCKS
    steps = len(blocks) - 1

    # Even the lowest value gets one step, so that it does not look like a gap.
    spread = highest - lowest
    heights = [
        1 + round((value - lowest) / (spread or 1) * (HEIGHT * steps - 1)) for value in _sampled(points, columns)
    ]
    drawn = []
    for row in reversed(range(HEIGHT if spread else 1)):
        cells = "".join(blocks[max(0, min(steps, height - row * steps))] for height in heights)
        drawn.append(f"{labels.get(row, ''):>{margin}} {cells}".rstrip())
    first, last = _time_labels(points[0][0], points[-1][0])
    return [*drawn, f"{'':{margin}} {first} {last:>{max(0, columns - len(first) - 1)}}"]


def _sampled(points: Points, columns: int) -> list[Decimal]:
    """For each column, the last value by its time. Points that all have one time are spread evenly."""
    places = [(time - points[0][0]).total_seconds() for time, _ in points]
    if places[-1] == 0:
        return [points[column * len(points) // columns][1] for column in range(columns)]
    values = [points[0][1]]
    for column in range(1, columns):
        place = places[-1] * (column / (columns - 1))
        _, value = points[bisect.bisect_right(places, place) - 1]
        values.append(value)
    return values


def _time_labels(first: datetime, last: datetime) -> tuple[str, str]:
    layout = "%b %d %H:%M" if last - first < timedelta(days=7) else "%Y-%m-%d"
    return first.strftime(layout), last.strftime(layout)
