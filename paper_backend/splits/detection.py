"""Telling from a stock's price that it may have split."""

import shlex
from collections.abc import Sequence
from decimal import Decimal

from backends.brokerage import calendar
from paper_backend.repository.known_prices import KnownPrice, Suspicion
from paper_backend.splits.days import day_of, open_of
from schemas.market import Price
from schemas.rules.splits import Close, factor_between, likely_split, written
from schemas.snapshot import Notice

TRADING_LASTS = 10.5 * 3600
"""From the open until 20:00 in New York. A feed may change over to a split's prices at any time after that."""
FAR_MOVE_FACTOR = 1.15
"""A move by a smaller factor is worth no request to the feed."""
STORE_EVERY = 300.0
STORE_AT_FACTOR = 1.05
"""A price is stored when it is that much newer than the known one or that far from it, so most reads write nothing."""


def may_have_split(known: KnownPrice, now: float) -> bool:
    """No split takes effect during a day's trading, so a jump from a price of this session is a real move."""
    opened_at = open_of(day_of(now))
    is_of_this_session = opened_at <= known.quoted_at and now < opened_at + TRADING_LASTS
    return bool(known.price) and not is_of_this_session


def has_moved_far(known: KnownPrice, price: Price, now: float) -> bool:
    """Whether the feed is worth asking about it. Only a move across a night counts."""
    if not known.price or not price.mark or not may_have_split(known, now):
        return False
    return factor_between(known.price, price.mark) >= FAR_MOVE_FACTOR


def needs_history(known: KnownPrice, price: Price, now: float) -> bool:
    """Whether only the closes of the days in between can tell a split from a drift."""
    if known.suspicion or not has_moved_far(known, price, now):
        return False
    return day_of(known.quoted_at) < calendar.previous_trading_day(day_of(now))


def suspicion_of(
    known: KnownPrice, mark: Decimal, history: Sequence[Close], now: float, *, is_denied: bool
) -> Suspicion | None:
    """`is_denied` is whether a feed that reports splits has just said that there is none."""
    assert known.price
    known_on = day_of(known.quoted_at)
    today = day_of(now)
    likely = likely_split([Close(known_on, known.price), *history, Close(today, mark)], is_denied=is_denied)
    if likely is None:
        return None
    ratio, jumped_on = likely
    if history and jumped_on == history[0].day:
        jumped_on = today  # the history is adjusted, and so does not show the day
    return Suspicion(ratio, max(jumped_on, calendar.next_open(known.quoted_at).date()), mark, now)


def with_price(known: KnownPrice, price: Price, now: float) -> KnownPrice:
    """What to store after seeing a price that is no split. It is `known` itself if that is still good enough."""
    if price.mark is None:
        return known
    quoted_at = min(price.as_of.timestamp(), now) if price.as_of else now
    if known.price is None:
        # An order that is planned early on an ex-date, at the price of the day before, is an order for old shares.
        return KnownPrice(min(known.since, quoted_at), price.mark, quoted_at)
    is_first_of_session = known.quoted_at < open_of(day_of(now)) <= quoted_at
    if known.price and price.mark:
        has_moved = factor_between(known.price, price.mark) >= STORE_AT_FACTOR
    else:
        has_moved = known.price != price.mark
    if has_moved or is_first_of_session or quoted_at - known.quoted_at >= STORE_EVERY:
        return known._replace(price=price.mark, quoted_at=quoted_at)
    return known


def warning_of(account_id: str, symbol: str, known: KnownPrice) -> Notice:
    assert known.suspicion and known.price
    ratio = written(known.suspicion.ratio)
    command = shlex.join(["foliocast", "account", "split", account_id, symbol])
    return Notice(
        "possible_split",
        f"{symbol} went from {_rounded(known.price)} to {_rounded(known.suspicion.price)}, which looks like a {ratio} "
        "split. Its value and profit are null, and it cannot be traded, until a person checks the ratio and runs "
        f"`{command} {ratio}`, or if it was no split, `{command} 1:1`.",
    )


def _rounded(price: Decimal) -> str:
    return f"{round(price, 4).normalize():f}"
