"""The arguments of the alert tools. Each function raises an `invalid_request` failure."""

from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from schemas.alerts import ACCOUNT_METRICS, DIRECTIONS, MAX_NOTE_LENGTH, METRICS, Direction, Metric
from schemas.errors import Failure
from schemas.rules import arguments
from schemas.snapshot import MAX_ID_LENGTH

_IN_DOLLARS: tuple[Metric, ...] = ("equity", "day_pl", "price")
_NEVER_NEGATIVE: tuple[Metric, ...] = ("price", "days_to_expiration")


class AlertRequest(NamedTuple):
    """What `set_alert` is asked for."""

    metric: Metric
    direction: Direction
    threshold: Decimal
    symbol: str | None = None
    note: str | None = None


def alert_request(given: Mapping[str, object]) -> AlertRequest:
    metric = arguments.choice("metric", given.get("metric"), METRICS)
    direction = arguments.choice("direction", given.get("direction"), DIRECTIONS)
    threshold = _threshold(metric, given.get("threshold"))
    if metric in _NEVER_NEGATIVE and direction == "below" and threshold <= 0:
        advice = " For the day of expiration, give 1." if metric == "days_to_expiration" else ""
        raise Failure("invalid_request", f"`{metric}` is never below {threshold}, so this would never fire.{advice}")
    return AlertRequest(metric, direction, threshold, _symbol(metric, given.get("symbol")), _note(given.get("note")))


def alert_id(given: Mapping[str, object]) -> str:
    value = given.get("alert_id")
    if not isinstance(value, str) or not 0 < len(value.strip()) <= MAX_ID_LENGTH or not value.strip().isprintable():
        raise arguments.refuse("alert_id", value, "an alert_id from set_alert or list_alerts")
    return value.strip()


def _threshold(metric: Metric, value: object) -> Decimal:
    """It may carry its own unit and no other: an `equity` below "2%" does not mean 2 dollars."""
    if metric.endswith("_pct"):
        expected = "a percentage, such as -2 for a loss of 2%"
        bare = value.strip().removesuffix("%") if isinstance(value, str) else value
    elif metric in _IN_DOLLARS:
        expected = "dollars, such as 95000 or -500"
        bare = value.strip().replace("-$", "-", 1).removeprefix("$") if isinstance(value, str) else value
    else:
        expected = "a number of shares" if metric == "delta" else "a number of days"
        bare = value
    return arguments.level("threshold", bare, f"{expected}, since `metric` is {metric}")


def _symbol(metric: Metric, value: object) -> str | None:
    is_given = not arguments.unset(value)
    if metric in ACCOUNT_METRICS:
        if is_given:
            of_symbol = ", ".join(each for each in METRICS if each not in ACCOUNT_METRICS)
            message = f"`{metric}` is of the whole account, so leave `symbol` out. A symbol has {of_symbol}."
            raise Failure("invalid_request", message)
        return None
    if not is_given:
        of_account = ", ".join(ACCOUNT_METRICS)
        raise Failure("invalid_request", f"`{metric}` needs a `symbol` that is held. The account has {of_account}.")
    return arguments.symbol("symbol", value)


def _note(value: object) -> str | None:
    """One line, with nothing in it that a terminal would obey."""
    if arguments.unset(value):
        return None
    if not isinstance(value, str):
        raise arguments.refuse("note", value, "text")
    note = " ".join("".join(char if char.isprintable() else " " for char in value).split())
    if len(note) > MAX_NOTE_LENGTH:
        raise Failure("invalid_request", f"`note` takes at most {MAX_NOTE_LENGTH} characters, not {len(note):,}.")
    return note or None
