"""The warnings of a what-if. Each names the positions that it is about."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum

from schemas.errors import printable
from schemas.instruments import Instrument
from schemas.snapshot import Notice

MOST_NAMED = 10


class Remark(Enum):
    """Something to say of a position: a warning's code, and its message with a place for the names."""

    NO_PRICE = ("not_repriced", "No price for {}, so the totals that need it are null.")
    NO_QUANTITY = ("not_repriced", "The quantity of {} is unknown, so the totals that need it are null.")
    NO_UNDERLYING_PRICE = ("not_repriced", "No price for the underlying of {}, so the totals that need it are null.")
    NOT_STANDARD = (
        "not_repriced",
        "A contract of {} may not be for 100 shares of the underlying, so the totals that need it are null.",
    )
    UNREAD_ROW = ("not_repriced", "A row of the file was not read, so the totals that need {} are null.")
    IMPOSSIBLE_PRICE = (
        "not_repriced",
        "The price of {} does not fit its strike and its underlying's price, so the totals that need it are null.",
    )
    UNDER_EXERCISE_VALUE = (
        "under_exercise_value",
        "The present price of {} is under its exercise value. `pl` includes the step up to that value.",
    )
    NO_VOLATILITY = (
        "no_implied_volatility",
        "The price of {} has no time value, so it implies no volatility and none was assumed. "
        "After a move toward the strike it would be worth more than is shown.",
    )
    VOLATILITY_AT_ZERO = ("volatility_at_zero", "The volatility of {} would fall below 0, and was stopped there.")
    EXPIRED = (
        "expired",
        "Expired by then, and settled in `balance` at the exercise value at expiry: {}. "
        "A broker may deliver shares instead.",
    )
    CASH_LIKE = ("not_moved", "Kept at one dollar, like cash: {}. To move one, name it in `moves`.")
    BOND = ("bond_moved", "Moved as far as the stocks, though it seems to be a bond: {}. Give it its own in `moves`.")
    MAYBE_NO_STOCK = ("moved_as_stock", "Moved as far as the stocks, though it may be something else: {}.")
    NOT_A_STOCK = ("not_repriced", "{} is no stock, bond or standard option, so the totals that need it are null.")


def notices_of(remarks: Iterable[tuple[Remark, Instrument]]) -> list[Notice]:
    """One warning for each kind of remark."""
    about = defaultdict(list)
    for remark, instrument in remarks:
        about[remark].append(instrument)
    notices = []
    for remark in Remark:
        if remark in about:
            code, message = remark.value
            notices.append(Notice(code, message.format(listed(about[remark]))))
    return notices


def listed(names: Sequence[object]) -> str:
    shown = ", ".join(printable(str(name), 60) for name in names[:MOST_NAMED])
    if len(names) <= MOST_NAMED:
        return shown
    return f"{shown} and {len(names) - MOST_NAMED:,} more"
