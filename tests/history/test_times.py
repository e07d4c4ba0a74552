from datetime import date

import pytest

from schemas.errors import Failure
from schemas.rules.history.times import as_end, as_start, optional_when, period_start, when
from schemas.times import UtcTime

NOW = UtcTime.parse("2026-03-31T15:00:00-04:00")


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("2026-03-30T14:30:00.123456+00:00", "2026-03-30T14:30:00.123456Z"),
        (" 2026-03-30t14:30z ", "2026-03-30T14:30:00Z"),
        ("2026-03-30 09:30", "2026-03-30T09:30:00-04:00"),
        ("2026-01-05", "2026-01-05T00:00:00-05:00"),
        ("2026/03/30", "2026-03-30T00:00:00-04:00"),
        ("30m", "2026-03-31T14:30:00-04:00"),
        ("2H", "2026-03-31T13:00:00-04:00"),
        ("1.5 hours ago", "2026-03-31T13:30:00-04:00"),
        ("-1d", "2026-03-30T15:00:00-04:00"),
        ("1w", "2026-03-24T15:00:00-04:00"),
        ("now", "2026-03-31T15:00:00-04:00"),
    ],
)
def test_each_spelling_of_a_time(text, meant):
    assert as_start(when("since", text), NOW) == UtcTime.parse(meant)


@pytest.mark.parametrize(
    "value",
    ["3/4/2026", "3M", "1mo", "999999999w", "0001-01-01", "9999-12-31", "2026-02-30", "5", 1779804873, [], True],
)
def test_a_time_that_is_ambiguous_or_impossible_is_refused_by_name(value):
    with pytest.raises(Failure, match="`since`"):
        when("since", value)


@pytest.mark.parametrize("value", [None, "", "null", 0])
def test_what_clients_fill_in_is_no_time(value):
    assert optional_when("since", value) is None


def test_a_date_as_an_end_includes_its_whole_day():
    assert as_end(date(2026, 3, 8), NOW) == UtcTime.parse("2026-03-08T23:59:59.999999-04:00")


@pytest.mark.parametrize(
    ("period", "day"),
    [("1w", "2026-03-24"), ("1m", "2026-02-28"), ("3m", "2025-12-31"), ("ytd", "2025-12-31"), ("1y", "2025-03-31")],
)
def test_a_period_begins_at_the_end_of_a_day(period, day):
    assert period_start(period, NOW, NOW) == as_end(date.fromisoformat(day), NOW)
