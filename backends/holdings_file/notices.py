"""The warnings of a file account. None changes more often than once a day, unless the file or a quote's use does."""

import re
from collections.abc import Iterable, Sequence

from backends.brokerage.rows import MAX_WARNINGS
from backends.holdings_file.age import FileAge
from backends.holdings_file.export import Export, ExportedHolding
from backends.holdings_file.positions import shown_symbol
from backends.holdings_file.quoting import BrokerPrices, can_be_quoted, has_expired
from schemas.errors import printable
from schemas.rules.what_if.notices import MOST_NAMED, listed
from schemas.rules.what_if.position_kinds import OTHER_KIND, quoted_name
from schemas.snapshot import FROM_A_FILE, Notice
from schemas.symbols import symbol_key

NO_CASH = Notice("no_cash_row", "The file has no row for cash, so `balance` is 0 and `equity` leaves out any cash.")
COMPUTED_GREEKS = Notice(
    "computed_greeks", "The greeks and `iv` of options at the file's prices are computed from those prices."
)
DELAYED = Notice("delayed_prices", "Some of the prices are not real-time.")
_LIKE_AN_OPTION = re.compile(r"[-+ ]*(?P<root>[A-Z][A-Z./]*).*[0-9]")
"""However a file writes an option, its underlying comes first and a figure follows."""


def of_the_file(name: str, age: FileAge, quoted: BrokerPrices | None) -> Notice:
    """It is short, because every answer has it once for each file. `file_prices` names what the broker cannot price."""
    prices = f"{quoted.broker}'s" if quoted and quoted.prices else "the file's"
    return Notice(FROM_A_FILE, f"{printable(name, 100)} {age.in_words()}. Prices are {prices}.")


def of_the_rows(export: Export, age: FileAge) -> list[Notice]:
    unread = [f"Line {row.line} was not read, so the totals are null: {row.problem}" for row in export.unread]
    notices = [*_odd_rows(unread, "unread rows"), *_odd_rows(export.remarks, "remarks")]
    if export.cash is None:
        notices.append(NO_CASH)
    expired = [holding for holding in export.holdings if has_expired(holding, age.today)]
    if expired:
        message = f"Expired, but still shown at the file's value: {_named(expired)}. Export the positions again."
        notices.append(Notice("expired_options", message))
    others = [holding for holding in export.holdings if holding.kind == "other" and not holding.instrument.is_option]
    if others:
        notices.append(_other_kinds(others))
    for symbol in sorted(odd_underlyings(export))[:MAX_WARNINGS]:
        message = f"An option in the file may not deliver 100 shares, so {symbol}'s greeks are null."
        notices.append(Notice("odd_row", message))
    return notices


def odd_underlyings(export: Export) -> set[str]:
    """Those with an option that is not worth 100 shares for each contract, or is not known to be."""
    options = [holding for holding in export.holdings if holding.instrument.is_option]
    odd = {shown_symbol(each) for each in options if each.quantity is not None and not can_be_quoted(each)}
    held = {symbol_key(each.instrument.symbol): shown_symbol(each) for each in export.holdings}
    for holding in export.holdings:
        option = _LIKE_AN_OPTION.match(holding.instrument.symbol)
        if holding.kind == "other" and option and symbol_key(option["root"]) in held:
            odd.add(held[symbol_key(option["root"])])
    return odd


def of_broker_prices(export: Export, quoted: BrokerPrices) -> list[Notice]:
    notices = []
    unquoted = [holding for holding in export.holdings if quoted.price_of(holding) is None]
    kept = [
        each for each in unquoted if each.value is not None and symbol_key(each.instrument.symbol) not in quoted.doubts
    ]
    if kept:
        message = f"{quoted.broker} has no price for these, so they keep the file's value: {_named(kept)}."
        notices.append(Notice("file_prices", message))
    if quoted.doubts:
        message = (
            f"{listed(sorted(quoted.doubts.values()))}. Such a quote may not be for the shares that the file counts, "
            "so these and their options keep the file's value, which may be far off. Export the positions again."
        )
        notices.append(Notice("quote_doubted", message))
    if any(price.delayed for price in quoted.prices.values()):
        notices.append(DELAYED)
    return notices


def _odd_rows(messages: Sequence[str], what: str) -> list[Notice]:
    shown = [printable(message) for message in messages[:MAX_WARNINGS]]
    if len(messages) > MAX_WARNINGS:
        shown.append(f"And {len(messages) - MAX_WARNINGS:,} more {what}. `foliocast doctor` lists them all.")
    return [Notice("odd_row", message) for message in shown]


def _other_kinds(holdings: Iterable[ExportedHolding]) -> Notice:
    names = list(dict.fromkeys(quoted_name(shown_symbol(holding)) for holding in holdings))
    shown = ", ".join(names[:MOST_NAMED])
    if len(names) > MOST_NAMED:
        shown += f" and {len(names) - MOST_NAMED:,} more"
    return Notice(
        OTHER_KIND, f"Listed among the stocks at the file's value, though they may be something else: {shown}."
    )


def _named(holdings: Iterable[ExportedHolding]) -> str:
    return listed(list(dict.fromkeys(holding.instrument for holding in holdings)))
