"""The figures of one holding."""

import re
from dataclasses import replace
from decimal import Decimal

from backends.holdings_file.export import ExportedHolding
from backends.holdings_file.parsing.accounts import Account
from backends.holdings_file.parsing.columns import FIGURES
from backends.holdings_file.parsing.kinds import Identity, identify, is_settled_daily
from backends.holdings_file.parsing.numbers import LARGEST, parse_number
from backends.holdings_file.parsing.problems import quoted
from backends.holdings_file.parsing.records import Record
from schemas.rules.holdings import cents
from schemas.rules.what_if.position_kinds import is_same_unit

_USUAL_SCALES = (Decimal(1), Decimal(100), Decimal("0.01"))
"""Those of a stock, an option and a bond."""
_PRICE_TOLERANCE = Decimal("0.05")
"""A broker may take the price and the value at different moments."""


def read_holding(record: Record, account: Account) -> ExportedHolding:
    """The holding in the row's own currency. Remarks go to `account`."""
    identity = identify(record)
    if identity.doubt:
        account.remark(record.line, identity.doubt)
    for role in FIGURES:
        if record.text(role) and record.amount(role) is None:
            column = quoted(record.header.name_of(role))
            account.remark(record.line, f"{quoted(record.text(role))} under {column} cannot be read as a number.")
    quantity = _quantity(record, identity, account)
    price = record.amount("price")
    if price is not None and price < 0:
        account.remark(record.line, "the price is negative, so it is left unknown.")
        price = None
    holding = ExportedHolding(
        line=record.line,
        instrument=identity.instrument,
        kind=identity.kind,
        quantity=quantity,
        price=price,
        value=None,
        cost=None,
    )
    if is_settled_daily(record):
        account.remark(record.line, f"{quoted(record.name)} is a future or a CFD, whose value is left unknown.")
        return holding
    holding = replace(holding, value=_signed(_value(record, holding, identity, account), quantity))
    cost = _unless_too_large(_cost(record, holding, identity, account), record, account)
    return replace(holding, cost=_signed(cost, quantity))


def _quantity(record: Record, identity: Identity, account: Account) -> Decimal | None:
    quantity = record.amount("quantity")
    if quantity is None:
        if not record.text("quantity"):
            account.remark(record.line, f"{quoted(record.name)} has no quantity.")
        return None
    if "SHORT" in (record.upper("side"), record.upper("type")) or record.upper("side") == "S":
        return -abs(quantity)
    value = record.amount("value")
    if _fits_with_the_other_mark(record):
        account.remark(record.line, "the quantity has another decimal mark than the amounts, so it is left unknown.")
        return None
    if value and (quantity == 0 or (value < 0 < quantity and identity.kind != "other")):
        account.remark(record.line, "the quantity contradicts the value, so it is left unknown.")
        return None
    return quantity


def _fits_with_the_other_mark(record: Record) -> bool:
    """Whether a quantity such as `5.000` must mean five thousand, to agree with the row's price and value."""
    if not re.search("[.,][0-9]{3}$", record.text("quantity")):
        return False
    other = parse_number(record.text("quantity"), "." if record.decimal_mark == "," else ",")
    price = record.amount("price")
    value = record.amount("value")
    if not (other and other.amount and price and value):
        return False
    scale = abs(value / (other.amount * price))
    return any(abs(scale / usual - 1) < _PRICE_TOLERANCE for usual in _USUAL_SCALES)


def _value(record: Record, holding: ExportedHolding, identity: Identity, account: Account) -> Decimal | None:
    worked_out = None
    if holding.quantity is not None and holding.price is not None and identity.scale:
        worked_out = holding.quantity * holding.price * identity.scale
    if not record.text("value"):
        if holding.price is not None and identity.scale is None:
            account.remark(record.line, f"{quoted(record.name)} has no value, and may not be priced per share.")
        worked_out = _unless_too_large(worked_out, record, account)
        return None if worked_out is None else cents(worked_out)
    value = record.amount("value")
    if value is not None and worked_out is not None and not _agrees(abs(value), abs(worked_out), holding):
        account.remark(record.line, f"the value of {quoted(record.name)} is not its quantity times its price.")
    return value


def _agrees(value: Decimal, worked_out: Decimal, holding: ExportedHolding) -> bool:
    """A bond's value may be indexed to inflation. An option's may be at its mark, while its price is a past trade's."""
    assert holding.quantity is not None and holding.price is not None
    if holding.kind == "bond":
        return True
    shares = abs(holding.quantity) * holding.instrument.multiplier
    if holding.kind == "option" and is_same_unit(value, shares, holding.price):
        return True
    return abs(value - worked_out) <= max(Decimal(1), value * _PRICE_TOLERANCE)


def _unless_too_large(amount: Decimal | None, record: Record, account: Account) -> Decimal | None:
    if amount is None or abs(amount) < LARGEST:
        return amount
    account.remark(record.line, f"{quoted(record.name)} comes to more than ${LARGEST:,}, which is left unknown.")
    return None


def _cost(record: Record, holding: ExportedHolding, identity: Identity, account: Account) -> Decimal | None:
    if record.text("total_cost"):
        return record.amount("total_cost")
    if record.header.has("unit_cost") and record.text("bare_cost"):
        return record.amount("bare_cost")
    unit_cost = record.amount("unit_cost")
    if record.text("bare_cost"):
        unit_cost = record.amount("bare_cost")
    if unit_cost is None or holding.quantity is None:
        return None
    if identity.scale:
        units = holding.quantity * identity.scale
    elif holding.value is not None and holding.price:
        units = holding.value / holding.price
    else:
        return None
    if record.text("bare_cost") and _looks_like_a_total(abs(unit_cost), holding, abs(units)):
        account.remark(
            record.line,
            '"cost" is per share, but this one looks like a total, so it is left unknown. '
            'Name the column "total cost" or "average cost".',
        )
        return None
    cost = unit_cost * units
    return cost if identity.scale else Decimal(f"{cost:.2f}")


def _looks_like_a_total(cost: Decimal, holding: ExportedHolding, units: Decimal) -> bool:
    """Whether it is nearer, by ratio, to the row's value than to its price."""
    if not holding.value or not units or not cost or units == 1:
        return False
    value = abs(holding.value)
    price = value / units
    return max(cost / value, value / cost) < max(cost / price, price / cost)


def _signed(amount: Decimal | None, quantity: Decimal | None) -> Decimal | None:
    """Some brokers write a short's cost without a sign."""
    if amount is not None and quantity is not None and quantity < 0:
        return -abs(amount)
    return amount
