"""The types of the commands' arguments, and the example in their help."""

import re
from decimal import Decimal
from typing import Any

import click

from foliocast.process import Address
from foliocast.terminal.amounts import parse_amount
from schemas.errors import Failure
from schemas.rules import arguments
from schemas.rules.history.times import When, when

LONGEST_ID = 1000
ADDRESS_PATTERN = r"(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<host>[A-Za-z0-9.-]{0,253})):(?P<port>[0-9]{1,5})"


class AddressType(click.ParamType[Address]):
    """Where to listen. An IPv6 host goes in brackets, and an empty host means 127.0.0.1."""

    name = "HOST:PORT"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Address:
        parts = re.fullmatch(ADDRESS_PATTERN, value.strip())
        if not parts or int(parts["port"]) > 65_535:
            self.fail(f"{value!r} is not an address like 127.0.0.1:8700.", param, ctx)
        host = parts["ipv6"] or parts["host"] or "127.0.0.1"
        return host, int(parts["port"])


class AmountType(click.ParamType[Decimal]):
    """Dollars, as a person types them."""

    name = "AMOUNT"

    def __init__(self, *, may_be_zero: bool = False) -> None:
        self._may_be_zero = may_be_zero

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Decimal:
        try:
            amount = parse_amount(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if amount == 0 and not self._may_be_zero:
            self.fail("It must be at least 0.01.", param, ctx)
        return amount


class TimeType(click.ParamType[When]):
    """A TIME, as the history's tools take it."""

    name = "TIME"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> When:
        try:
            return when("TIME", value)
        except Failure as failure:
            self.fail(str(failure), param, ctx)


class IdType(click.ParamType[str]):
    """Of an account or an order. An empty one, as from an unset shell variable, must not come to mean all accounts."""

    name = "ID"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        text: str = value.strip()
        if not text or len(text) > LONGEST_ID or not text.isprintable():
            self.fail(f"It must be 1 to {LONGEST_ID:,} printable characters.", param, ctx)
        return text


class SymbolsType(click.ParamType[list[str]]):
    """Up to `most` tickers, separated by commas."""

    name = "SYMBOL"

    def __init__(self, most: int) -> None:
        self._most = most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[str]:
        try:
            return arguments.symbols("SYMBOL", value, self._most)
        except Failure as failure:
            self.fail(str(failure), param, ctx)


def example(*lines: str) -> str:
    """The end of a command's help. The `\\b` stops click from wrapping the lines."""
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)


account_option = click.option("--account", metavar="NAME", help="Only this account of the group or the accounts file.")
since_option = click.option(
    "--since", type=TimeType(), help="From this time on: ISO 8601, a date, or a span back such as 2h."
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
