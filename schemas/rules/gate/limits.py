"""The halt and the four limits. Each check raises `not_allowed`, with the rule and the room that is left."""

from decimal import ROUND_DOWN, Decimal

from schemas.errors import Failure
from schemas.order_rules import Halt, OrderRules
from schemas.rules.gate.wording import dollars
from schemas.rules.holdings import CENT
from schemas.symbols import symbol_key
from schemas.times import NewYorkTime

MOST_SYMBOLS_NAMED = 30
_ONLY_THE_OWNER = "Only the account's owner can change that."


def not_allowed(message: str, retry_after_s: float | None = None) -> Failure:
    return Failure("not_allowed", f"{message} Nothing was sent.", retry_after_s)


class Unchecked(Failure):
    """A rule cannot be checked, because a price or a fresh snapshot is missing."""

    def __init__(self, cause: str, retry_after_s: float | None = None) -> None:
        super().__init__("not_allowed", f"This order cannot be checked. {cause} Nothing was sent.", retry_after_s)


def no_snapshot(cause: Failure) -> Unchecked:
    return Unchecked(f"It needs a fresh snapshot, and there is none. {cause}", cause.retry_after_s)


def check_halt(halt: Halt | None, *, may_reduce: bool) -> None:
    if halt is None or (halt.level == "reducing" and may_reduce):
        return
    taken = "Only cancels" if halt.level == "all" else "Only cancels, and orders that reduce a position,"
    since = f"{NewYorkTime.of(halt.since):%Y-%m-%d %H:%M} New York time"
    raise not_allowed(f"Trading has been halted since {since}. {taken} are taken until a person resumes it.")


def check_symbol(rules: OrderRules, symbol: str) -> None:
    if rules.symbols is None or symbol_key(symbol) in map(symbol_key, rules.symbols):
        return
    allowed = ", ".join(rules.symbols[:MOST_SYMBOLS_NAMED]) or "nothing"
    if len(rules.symbols) > MOST_SYMBOLS_NAMED:
        allowed += f" and {len(rules.symbols) - MOST_SYMBOLS_NAMED} more"
    raise not_allowed(f"FOLIOCAST_SYMBOLS allows no new position in {symbol}, but only in {allowed}. {_ONLY_THE_OWNER}")


def check_order(rules: OrderRules, risk: Decimal) -> None:
    if rules.max_order is not None and risk > rules.max_order:
        limit = dollars(rules.max_order)
        raise not_allowed(f"{_at_risk(risk)} FOLIOCAST_MAX_ORDER allows {limit} in one order. {_ONLY_THE_OWNER}")


def check_day(rules: OrderRules, risk: Decimal, day_total: Decimal) -> None:
    if rules.max_daily is not None and day_total + risk > rules.max_daily:
        raise not_allowed(
            f"{_at_risk(risk)} FOLIOCAST_MAX_DAILY allows {dollars(rules.max_daily)} in a New York day, and today's "
            f"and open orders come to {dollars(day_total)}, which leaves {_dollars_left(rules.max_daily - day_total)}. "
            "The total starts anew at midnight in New York, with only the orders that are still open."
        )


def check_position(
    rules: OrderRules, risk: Decimal, exposure: Decimal | None, equity: Decimal | None, symbol: str
) -> None:
    if rules.max_position_pct is None:
        return
    if equity is None:
        raise Unchecked("FOLIOCAST_MAX_POSITION_PCT needs the equity, which is unknown while a position has no price.")
    if exposure is None:
        raise Unchecked(f"FOLIOCAST_MAX_POSITION_PCT needs the value of each position and open order in {symbol}.")
    limit = max(equity, Decimal(0)) * rules.max_position_pct / 100
    if exposure + risk > limit:
        raise not_allowed(
            f"{_at_risk(risk)} FOLIOCAST_MAX_POSITION_PCT allows {rules.max_position_pct:f}% of equity in {symbol}, "
            f"or {_dollars_left(limit)}. Its positions, plans and working orders come to {dollars(exposure)}, "
            f"which leaves {_dollars_left(limit - exposure)}."
        )


def _at_risk(risk: Decimal) -> str:
    return f"This order has {dollars(risk)} at risk."


def _dollars_left(amount: Decimal) -> str:
    """Rounded down, so that an order of just that much passes."""
    return dollars(max(amount, Decimal(0)).quantize(CENT, ROUND_DOWN))
