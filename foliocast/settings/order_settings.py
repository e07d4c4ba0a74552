"""The settings of an account's orders: whether it may trade at a broker, and under which rules."""

import difflib
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

import msgspec

from runtime.variables import FALSE_WORDS, TRUE_WORDS, Variables
from schemas.errors import Failure, Misconfigured, printable
from schemas.order_rules import NO_RULES, OrderRules
from schemas.rules import arguments

T = TypeVar("T")

PREFIX = "FOLIOCAST_"
LEAST_LIKENESS = 0.8
MOST_DOLLARS = 10**11
MOST_PERCENT = 1000
MOST_SYMBOLS = 10_000


class OrderKeys(msgspec.Struct):
    """As an `[[account]]` table has them. Each one's variable is its name in capitals, after `PREFIX`."""

    orders: Any = None
    max_order: Any = None
    max_daily: Any = None
    max_position_pct: Any = None
    symbols: Any = None
    approve_over: Any = None
    approve_in_client: Any = None

    @property
    def given(self) -> list[str]:
        return [key for key in OrderKeys.__struct_fields__ if getattr(self, key) is not None]


@dataclass(frozen=True, kw_only=True)
class OrderSettings:
    """docs/safe-trading.md says what each means."""

    at_broker: bool = False
    rules: OrderRules = NO_RULES
    approve_in_client: bool = False
    are_only_defaults: bool = False
    """For a token that the accounts file does not name. Its account may have rules of its own, which must stand."""

    @property
    def first_set(self) -> str | None:
        """The variable of one that is set, if any is. Each needs a database."""
        values = {
            "orders": self.at_broker or None,
            **msgspec.structs.asdict(self.rules),
            "approve_in_client": self.approve_in_client or None,
        }
        return next((PREFIX + key.upper() for key, value in values.items() if value is not None), None)


def read_order_settings(variables: Variables, keys: OrderKeys | None = None, *, is_live: bool = False) -> OrderSettings:
    """A key takes the place of its variable. `is_live` is for an account at a broker that holds real money."""

    def read(key: str, parse: Callable[[str, object], T]) -> T | None:
        name = f"`{key}`"
        value = getattr(keys, key, None)
        if value is None:
            name = PREFIX + key.upper()
            value = variables.text(name)
        try:
            return None if value is None else parse(name, value)
        except Failure as failure:
            raise Misconfigured(str(failure).replace(f"`{name}`", name)) from None

    at_broker = bool(read("orders", _flag))
    rules = OrderRules(
        max_order=read("max_order", _dollars),
        max_daily=read("max_daily", _dollars),
        max_position_pct=read("max_position_pct", _percent),
        symbols=read("symbols", _symbols),
        approve_over=read("approve_over", _dollars),
    )
    if at_broker and is_live:
        if rules.max_order is None or rules.max_daily is None:
            raise Misconfigured(
                "This account holds real money, so FOLIOCAST_ORDERS also needs FOLIOCAST_MAX_ORDER and "
                "FOLIOCAST_MAX_DAILY (in FOLIOCAST_CONFIG, `max_order` and `max_daily`)."
            )
        rules = OrderRules(approve_over=Decimal(0)).updated_by(rules)
    return OrderSettings(at_broker=at_broker, rules=rules, approve_in_client=bool(read("approve_in_client", _flag)))


def refuse_mistyped_names(environ: Mapping[str, str], names_read: Container[str]) -> None:
    """Any other unknown variable is ignored. One of these would leave its user without a rule, and unaware of it."""
    keys = [key.upper() for key in OrderKeys.__struct_fields__]
    for name, value in environ.items():
        if name.upper().startswith(PREFIX) and name not in names_read and value.strip():
            alike = difflib.get_close_matches(name.upper().removeprefix(PREFIX), keys, n=1, cutoff=LEAST_LIKENESS)
            if alike:
                raise Misconfigured(f"{printable(name, 60)} is no setting. Did you mean {PREFIX}{alike[0]}?")


def _flag(name: str, value: object) -> bool:
    word = str(value).strip().lower()
    if word not in (*TRUE_WORDS, *FALSE_WORDS):
        raise Misconfigured(f"{name} must be 1 or 0, not {printable(str(value), 60)!r}.")
    return word in TRUE_WORDS


def _dollars(name: str, value: object) -> Decimal:
    number = value.strip().removeprefix("$") if isinstance(value, str) else value
    return arguments.between(name, number, 0, MOST_DOLLARS, "dollars")


def _percent(name: str, value: object) -> Decimal:
    number = value.strip().removesuffix("%") if isinstance(value, str) else value
    return arguments.between(name, number, 0, MOST_PERCENT, "a percentage of equity")


def _symbols(name: str, value: object) -> tuple[str, ...]:
    return tuple(arguments.symbols(name, value, MOST_SYMBOLS))
