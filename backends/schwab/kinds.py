"""What a Schwab transaction is. Its `type` is not enough: a journal may be a deposit, a fee or nothing at all."""

import re
from typing import Literal

from backends.brokerage.rows import Row

Kind = Literal[
    "trade",
    "dividend",
    "interest",
    "fee",
    "cash_transfer",
    "securities_transfer",
    "option_end",
    "corporate_action",
    "internal",
]
"""An `internal` one changes neither the balance nor a holding, as when cash is swept into a bank."""

_CASH_TRANSFERS = (
    "ACH_RECEIPT",
    "ACH_DISBURSEMENT",
    "CASH_RECEIPT",
    "CASH_DISBURSEMENT",
    "ELECTRONIC_FUND",
    "WIRE_IN",
    "WIRE_OUT",
    "JOURNAL",
)
TYPES = ("TRADE", "RECEIVE_AND_DELIVER", "DIVIDEND_OR_INTEREST", *_CASH_TRANSFERS)
"""All that move cash or securities. The others are notes, or sweeps from one kind of cash to another."""

# These match a description in upper case. It may hold a company's name, so a common word alone is not enough.
_END_OF_AN_OPTION = re.compile("EXPIR|ASSIGN|EXERCIS")
_CORPORATE_ACTION = re.compile(
    r"(FORWARD|REVERSE|STOCK) SPLIT|(CASH|STOCK|MANDATORY) MERGER|SPIN-?OFF|NAME CHANGE|CASH IN LIEU"
    r"|\bMATURED\b|FULL REDEMPTION"
)
_WITHIN_THE_ACCOUNT = re.compile(r"\b(FRM?|FROM|TO) TYPE [0-9]\b|\bSWEEP\b|MARK TO (THE )?MARKET")
"""Type 1 is an account's cash side, and type 2 its margin side."""
_INTEREST = re.compile(r"\bINT(EREST)?\b")
_FEE = re.compile(r"\bFEES?\b|\b(FOREIGN|NRA) TAX\b")


def kind_of(transaction: Row) -> Kind:
    if is_trade(transaction):
        return "trade"
    listed_as = transaction.text("type")
    description = _description(transaction)
    if listed_as == "DIVIDEND_OR_INTEREST":
        return "interest" if _INTEREST.search(description) else "dividend"
    if listed_as not in (*TYPES, "") or any(_is_sweep(item) for item in transaction.children("transferItems")):
        return "internal"
    securities = securities_in(transaction)
    has_an_option = any(item.child("instrument").text("assetType") == "OPTION" for item in securities)
    if has_an_option and _END_OF_AN_OPTION.search(description):
        return "option_end"
    if listed_as in ("TRADE", "RECEIVE_AND_DELIVER", "JOURNAL") and _CORPORATE_ACTION.search(description):
        return "corporate_action"
    if securities:
        return "securities_transfer"
    if listed_as == "JOURNAL":
        return _kind_of_journal(description)
    return "cash_transfer"


def is_trade(transaction: Row) -> bool:
    """Schwab also gives the type `TRADE` to transfers and sweeps. No order causes those, and a transfer moves no cash.

    A reinvested dividend and the shares of an assignment have no order either, but they are paid for.
    """
    if transaction.text("type") not in ("TRADE", "") or transaction.text("status") == "INVALID":
        return False
    if transaction.text("orderId") not in ("", "0"):
        return True
    if transaction.text("activityType") == "TRANSFER" or transaction.number("netAmount") == 0:
        return False
    return not any(_is_sweep(item) for item in transaction.children("transferItems"))


def securities_in(transaction: Row) -> list[Row]:
    """The items that moved a security, by an amount that may be unreadable. The others are cash and fees."""
    items = [item for item in transaction.children("transferItems") if item.has("instrument") and not is_currency(item)]
    return [item for item in items if item.has("amount") and item.number("amount") != 0]


def is_currency(item: Row) -> bool:
    return item.child("instrument").text("assetType") == "CURRENCY"


def _kind_of_journal(description: str) -> Kind:
    if _FEE.search(description):
        return "fee"
    if _INTEREST.search(description):
        return "interest"
    if _WITHIN_THE_ACCOUNT.search(description):
        return "internal"
    return "cash_transfer"


def _description(transaction: Row) -> str:
    """Whole, where `Row.text` would cut it short."""
    description = transaction.fields.get("description")
    return description.upper() if isinstance(description, str) else ""


def _is_sweep(item: Row) -> bool:
    return item.child("instrument").text("type") == "SWEEP_VEHICLE"
