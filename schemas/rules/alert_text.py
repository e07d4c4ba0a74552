"""A fired alert in words, for a person's phone or chat."""

import re

from schemas.alerts import AlertEvent, Metric
from schemas.times import NewYorkTime

_NAMES: dict[Metric, str] = {
    "equity": "Equity",
    "day_pl": "Today's profit",
    "day_pl_pct": "Today's profit",
    "price": "The price",
    "unrealized_pl_pct": "The unrealized profit",
    "weight_pct": "The weight",
    "delta": "The delta",
    "days_to_expiration": "The number of days to the next expiration",
}
_LOOKALIKES = str.maketrans(
    {mark: chr(ord(mark) - ord("!") + ord("\N{FULLWIDTH EXCLAMATION MARK}")) for mark in "@<>&[]{}*_~`|\\#"}
)
"""Each chat has its own markup and its own escapes. None of them reads the full-width form of a character as markup."""
_SCHEME = re.compile(r":(?=//)")


def notification(event: AlertEvent) -> str:
    alert = event.data
    what = _NAMES[alert.metric]
    if alert.symbol is not None:
        what += f" of {inert(alert.symbol)}"
    unit = "%" if alert.metric.endswith("_pct") else ""
    lines = [f"{what} is {alert.value:,f}{unit}, {alert.direction} {alert.threshold:,f}{unit}."]
    if alert.note is not None:
        lines.append(f"Note: {inert(alert.note)}")
    lines.append(f"Account {inert(event.subject)}, {NewYorkTime.of(event.time):%Y-%m-%d %H:%M:%S} New York time.")
    lines.append(f"Event {event.id}")
    return "\n".join(lines)


def inert(text: str) -> str:
    """Text from outside as one line that reads the same, and holds no markup and no mention."""
    one_line = "".join(char if char.isprintable() else " " for char in text)
    return _SCHEME.sub("\N{FULLWIDTH COLON}", one_line.translate(_LOOKALIKES))
