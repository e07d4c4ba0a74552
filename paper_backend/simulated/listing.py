"""Which options a chain lists."""

from datetime import date, timedelta
from decimal import Decimal

from backends.brokerage.calendar import is_trading_day, previous_trading_day
from schemas.rules.option_model import expiry_of
from schemas.times import NewYorkTime

LISTED_WEEKS = 13
_FRIDAY = 4
# Each is (the price above which it applies, the step between strikes).
_STRIKE_STEPS = (
    (250_000, "5000"),
    (50_000, "1000"),
    (20_000, "250"),
    (10_000, "100"),
    (2_500, "25"),
    (1_000, "10"),
    (400, "5"),
    (150, "2.5"),
    (60, "1"),
    (10, "0.5"),
    (2, "0.25"),
    (0, "0.05"),
)


def listed_expirations(now: float) -> list[date]:
    """Fridays. If the exchange is closed on one, its options expire on the trading day before."""
    today = NewYorkTime.at(now).date()
    first_friday = today + timedelta(days=(_FRIDAY - today.weekday()) % 7)
    fridays = [first_friday + timedelta(weeks=week) for week in range(LISTED_WEEKS)]
    days = [friday if is_trading_day(friday) else previous_trading_day(friday) for friday in fridays]
    return [day for day in days if expiry_of(day) > now]


def strikes_around(price: Decimal, count: int) -> list[Decimal]:
    step = next(Decimal(step) for above, step in _STRIKE_STEPS if price > above)
    lowest = max(1, round(price / step) - count // 2)
    return [step * multiple for multiple in range(lowest, lowest + count)]
