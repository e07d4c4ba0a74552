"""Dates, and the time at which a file says that it was made."""

import re
from datetime import date, datetime, time

from schemas.times import NEW_YORK, UtcTime

MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")

_MONTH = rf"(?P<month>{'|'.join(MONTHS)})[A-Z]{{0,6}}\.?"
_YEAR = r"'?(?P<year>[0-9]{4}|[0-9]{2})"
_SPELLINGS = [
    re.compile(rf"(?<![0-9:]){spelling}(?![0-9:])", re.I)
    for spelling in (
        r"(?P<year>[0-9]{4})[-/.](?P<month>[0-9]{1,2})[-/.](?P<day>[0-9]{1,2})",
        r"(?P<year>20[0-9]{2})(?P<month>[0-9]{2})(?P<day>[0-9]{2})",
        rf"(?P<day>[0-9]{{1,2}})\.(?P<month>[0-9]{{1,2}})\.{_YEAR}",
        rf"(?P<month>[0-9]{{1,2}})(?P<either_order>[-/])(?P<day>[0-9]{{1,2}})[-/]{_YEAR}",
        rf"{_MONTH}[- /](?P<day>[0-9]{{1,2}})(?:st|nd|rd|th)?,?[- /]{_YEAR}",
        rf"(?P<day>[0-9]{{1,2}})\.?[- ]?{_MONTH},?[- ]?{_YEAR}",
    )
]
_TIME = re.compile(r"\b([01]?[0-9]|2[0-3]):([0-5][0-9])(?::[0-9]{2})? *(?:([AP])\.?M)?", re.I)
_LONGEST = 200


def find_dates(text: str) -> list[date]:
    """What the date in `text` can mean. `01/02/2029` has two meanings, and the American one is first."""
    for spelling in _SPELLINGS:
        parts = spelling.search(text[:_LONGEST])
        if parts:
            return _meanings(parts)
    return []


def is_date(text: str) -> bool:
    return len(text) <= _LONGEST and any(spelling.fullmatch(text) for spelling in _SPELLINGS)


def find_moment(text: str, default: time = time(0)) -> UtcTime | None:
    """A broker's date and time, which are American and in New York."""
    days = find_dates(text)
    if not days:
        return None
    clock = default
    stated = _TIME.search(text[:_LONGEST])
    if stated:
        hour = int(stated[1])
        if stated[3]:
            hour = hour % 12 + (12 if stated[3].upper() == "P" else 0)
        clock = time(hour, int(stated[2]))
    return UtcTime.of(datetime.combine(days[0], clock, NEW_YORK))


def _meanings(parts: re.Match[str]) -> list[date]:
    year = int(parts["year"])
    if year < 100:
        year += 2000
    day = int(parts["day"])
    month = int(parts["month"]) if parts["month"].isdigit() else _month_number(parts["month"])
    orders = [(month, day)]
    if parts.groupdict().get("either_order") and month != day:
        orders.append((day, month))
    found = [_date_or_none(year, *order) for order in orders]
    return [meaning for meaning in found if meaning]


def _month_number(name: str) -> int:
    return MONTHS.index(name.upper()) + 1 if name.upper() in MONTHS else 0


def _date_or_none(year: int, month: int, day: int) -> date | None:
    if not 1970 <= year <= 2200:
        return None
    try:
        return date(year, month, day)
    except ValueError:
        return None
