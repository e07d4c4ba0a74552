"""Enters one row into its account, in dollars."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal

from backends.holdings_file.export import ExportedHolding, UnreadRow
from backends.holdings_file.parsing.accounts import Account
from backends.holdings_file.parsing.cash import cash_amount, is_cash, is_of_futures
from backends.holdings_file.parsing.columns import FIGURES
from backends.holdings_file.parsing.holdings import read_holding
from backends.holdings_file.parsing.problems import quoted
from backends.holdings_file.parsing.records import Record
from backends.holdings_file.parsing.rows import Row
from schemas.errors import printable
from schemas.instruments import Instrument

Rates = Mapping[str, Decimal]
"""The dollars in one unit of each foreign currency, where the file says."""


def rates_to_dollars(to_base: Mapping[str, Decimal]) -> Rates:
    """From each currency's rate to an account's base currency. There are none unless the dollar's is among them."""
    if "USD" not in to_base:
        return {}
    return {currency: rate / to_base["USD"] for currency, rate in to_base.items()}


def enter(record: Record, account: Account, rates: Rates) -> Decimal | None:
    """Returns the dollars that the row adds to the account, or None if they are unknown."""
    if not is_cash(record):
        return enter_holding(record, account, rates)
    if is_of_futures(record) and record.amount("value") is None:
        leave_unread(record.row, account, "it has no amount")
        return None
    amount, currency = cash_amount(record)
    return enter_cash(record.line, amount, currency, account, rates)


def enter_cash(line: int, amount: Decimal, currency: str, account: Account, rates: Rates) -> Decimal | None:
    if currency == "USD" or amount == 0:
        account.cash.append(amount)
        return amount
    if currency in rates:
        account.remark(line, f"cash in {quoted(currency)} is converted at the file's rate.")
        account.cash.append(_converted(amount, rates[currency]))
        return account.cash[-1]
    account.remark(line, f"the file has no rate for cash in {quoted(currency)}, so its value in dollars is unknown.")
    instrument = Instrument(f"{printable(currency, 20)} CASH")
    account.holdings.append(
        ExportedHolding(
            line=line, instrument=instrument, kind="other", quantity=amount, price=None, value=None, cost=None
        )
    )
    return None


def enter_holding(record: Record, account: Account, rates: Rates) -> Decimal | None:
    if _holds_nothing(record):
        return Decimal(0)
    if not record.name:
        leave_unread(record.row, account, "it has no symbol")
        return None
    if all(record.amount(role) is None for role in FIGURES):
        leave_unread(record.row, account, "it has no figure that can be read")
        return None
    holding = read_holding(record, account)
    currency = record.currency
    if currency != "USD":
        holding = _in_dollars(holding, currency, account, rates)
    account.holdings.append(holding)
    return holding.value


def leave_unread(row: Row, account: Account, problem: str) -> None:
    account.unread.append(UnreadRow(line=row.line, problem=f"{problem}: {quoted(row.text)}"))


def _holds_nothing(record: Record) -> bool:
    stated = [record.amount(role) for role in ("quantity", "value") if record.text(role)]
    return bool(stated) and all(amount == 0 for amount in stated)


def _in_dollars(holding: ExportedHolding, currency: str, account: Account, rates: Rates) -> ExportedHolding:
    """Its kind becomes `other`, because an American quote for its symbol may be another security's."""
    name = quoted(str(holding.instrument))
    foreign = replace(holding, instrument=Instrument(str(holding.instrument).upper()), kind="other")
    rate = rates.get(currency)
    if rate is None:
        problem = f"{name} is in {quoted(currency)} and the file has no rate, so its value in dollars is unknown."
        account.remark(holding.line, problem)
        return replace(foreign, price=None, value=None, cost=None)
    account.remark(holding.line, f"{name} is in {quoted(currency)}, and is converted at the file's rate.")
    return replace(
        foreign,
        price=None if holding.price is None else _converted(holding.price, rate, places=4),
        value=None if holding.value is None else _converted(holding.value, rate),
        cost=None if holding.cost is None else _converted(holding.cost, rate),
    )


def _converted(amount: Decimal, rate: Decimal, places: int = 2) -> Decimal:
    return Decimal(f"{amount * rate:.{places}f}")
