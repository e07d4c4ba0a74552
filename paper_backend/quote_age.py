"""How old a quote may be.

The limits are in trading days and not in minutes. A thin stock or option can go for hours without a new quote, and a
delayed feed is always a quarter of an hour behind.
"""

from msgspec.structs import replace

from paper_backend.errors import RequestRefused
from schemas.instruments import Instrument
from schemas.market import Price

HOUR = 3600
DAY = 24 * HOUR


def quoted_before(price: Price, moment: float) -> bool:
    """A price whose source gives no time is taken to be current."""
    return price.as_of is not None and price.as_of.timestamp() < moment


def check_quoted_today(instrument: Instrument, price: Price, day_began: float, now: float) -> None:
    """Refuse a trade at a price from before this trading day, since nobody could trade at it now."""
    if price.as_of is not None and quoted_before(price, day_began):
        age = _in_words(now - price.as_of.timestamp())
        raise RequestRefused(
            f"The latest quote of {instrument} is {age} old ({price.as_of.isoformat(timespec='seconds')}), "
            "so it cannot be traded. A trade needs a quote from today."
        )


def rolled_over(price: Price, day_began: float, previous_day_began: float) -> Price:
    """The price with a `previous_close` that belongs to today.

    The one in a quote from an earlier day is the close before that day, and would show that day's move as today's.
    """
    if not quoted_before(price, day_began):
        return price
    if quoted_before(price, previous_day_began):
        return replace(price, previous_close=None)
    return replace(price, previous_close=price.mark)


def _in_words(seconds: float) -> str:
    """The market opens more than five hours after its day begins, so no age here is shorter."""
    if seconds < 2 * DAY:
        return f"{int(seconds // HOUR)} hours"
    return f"{int(seconds // DAY)} days"
