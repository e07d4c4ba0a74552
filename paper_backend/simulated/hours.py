"""The hours of a market that never closes, and whose days run from midnight to midnight in New York."""

from datetime import date, datetime, time, timedelta

from schemas.market import MarketSession
from schemas.rules.option_model import expiry_of
from schemas.times import NEW_YORK, NewYorkTime, new_york_midnight


def next_midnight(now: float) -> float:
    tomorrow = NewYorkTime.at(now).date() + timedelta(days=1)
    return datetime.combine(tomorrow, time(0), NEW_YORK).timestamp()


class SimulatedHours:
    """The part of a `PriceSource` that tells the time."""

    def session(self, now: float) -> MarketSession:
        return "OPEN"

    def check_open(self, now: float) -> None:
        """This market never closes."""

    def day_began(self, now: float) -> float:
        return new_york_midnight(now)

    def session_began(self, now: float) -> float:
        return self.day_began(now)

    def day_order_ends(self, now: float) -> float:
        return next_midnight(now)

    def expires_at(self, expiration: date) -> float:
        return float(expiry_of(expiration))
