"""What a row holds: a stock, an option, a bond or something else."""

import re
from decimal import Decimal
from typing import NamedTuple

from backends.holdings_file.export import HoldingKind
from backends.holdings_file.parsing.dates import find_dates
from backends.holdings_file.parsing.options import OPTION_TYPES, is_adjusted, on_underlying, parse_option
from backends.holdings_file.parsing.problems import quoted
from backends.holdings_file.parsing.records import Record
from schemas.errors import printable
from schemas.instruments import SHARES_PER_CONTRACT, Instrument
from schemas.symbols import is_bond

TICKER = re.compile(r"[$^]?[A-Z]{1,6}([./' -](?!PUT)[A-Z]{1,3}){0,2}\+?")

_PER_100 = Decimal("0.01")
_OPTION_TYPE = re.compile(r"\bOPTIONS?\b|^OPT$|OPTIONEN")
_ON_MARGIN_TYPE = re.compile(r"FUTURES?|FUT|CFDS?|FOREX CFDS|CONTRATS À TERME")
_OTHER_TYPE = re.compile(r"FUTURE|^FOP$|WARRANT|OPTIONSSCHEIN|^WAR$|FOREX")
_BOND_TYPE = re.compile(r"BOND|FIXED INCOME|BILL|^CDS?$|ANLEIHEN|OBLIGATIONS")
_BOND_NAME = re.compile(r"\b(CPN|CD|DUE|T-?BILL|TREAS(URY)? (BILL|NOTE|BOND)S?)\b|[0-9] ?%")
_OPTION_NAME = re.compile(r"\b(CALL|PUT)\b|[0-9] ?[CP]\b|[0-9]{5}[CP]")
_STRIKE_AND_TYPE = re.compile(r"[0-9] ?(CALL|PUT)S?$|\b(CALL|PUT)S? \$?[0-9]")


class Identity(NamedTuple):
    instrument: Instrument
    kind: HoldingKind
    scale: Decimal | None
    """What quantity times price is multiplied by to give the value. None if that is not known."""
    doubt: str = ""
    """What was not understood."""


def is_settled_daily(record: Record) -> bool:
    """A future's or a CFD's stated value is the size of its contracts, which is no money of the account."""
    return bool(record.text("quantity") and _ON_MARGIN_TYPE.fullmatch(_asset_type(record)))


def identify(record: Record) -> Identity:
    name = record.name
    as_written = Instrument(printable(name, 100))
    asset_type = _asset_type(record)
    if is_settled_daily(record) or _OTHER_TYPE.search(asset_type):
        return Identity(as_written, "other", None)
    if "CRYPTO" in asset_type:
        return Identity(as_written, "other", Decimal(1))
    option = parse_option(name) or parse_option(record.upper("description"))
    is_described = not option and _is_described_as_an_option(record)
    if is_described:
        option = parse_option(f"{name} {record.upper('description')}")
    if option or is_described or _has_option_terms(record):
        return _identify_option(record, option, as_written)
    scale = _stated_scale(record)
    priced_per_100 = scale is not None and _PER_100 / 5 < scale < _PER_100 * 3
    named_a_bond = bool(_BOND_TYPE.search(asset_type))
    if TICKER.fullmatch(record.upper("symbol")) and not (named_a_bond and priced_per_100):
        return Identity(as_written, "stock", Decimal(1))
    # A retirement plan's funds have a CUSIP or no symbol too, and are priced per share.
    if priced_per_100 or (scale is None and (named_a_bond or is_bond(name) or _BOND_NAME.search(name))):
        return Identity(as_written, "bond", _PER_100)
    if _OPTION_NAME.search(name) and not is_bond(name):
        return _unknown_option(as_written)
    return Identity(as_written, "other", None)


def _asset_type(record: Record) -> str:
    """Without the custodian that a statement may add, as in "Futures - Held with ..."."""
    stated = record.upper("asset_type") or record.upper("type")
    return re.split(" - (?:HELD|GEHALTEN) ", stated)[0]


def _stated_scale(record: Record) -> Decimal | None:
    quantity = record.amount("quantity")
    price = record.amount("price")
    value = record.amount("value")
    if quantity and price and value:
        return abs(value / (quantity * price))
    return None


def _is_described_as_an_option(record: Record) -> bool:
    """A fund can have such a name too, and its value then shows that it is not for 100 shares."""
    scale = _stated_scale(record)
    if scale is not None and scale < SHARES_PER_CONTRACT / 2:
        return False
    return bool(TICKER.fullmatch(record.name) and _STRIKE_AND_TYPE.search(record.upper("description")))


def _has_option_terms(record: Record) -> bool:
    if _OPTION_TYPE.search(_asset_type(record)) or _option_type(record) in OPTION_TYPES:
        return True
    has_strike = bool(record.text("strike")) and record.amount("strike") != 0
    has_expiration = bool(record.text("expiration") and TICKER.fullmatch(record.name))
    return has_strike or has_expiration or bool(record.text("option_type"))


def _option_type(record: Record) -> str:
    return (record.upper("option_type") or record.upper("type")).removesuffix("S")


def _identify_option(record: Record, option: Instrument | None, as_written: Instrument) -> Identity:
    if option is None:
        days = find_dates(record.text("expiration"))
        if len(days) > 1:
            written = quoted(record.text("expiration"))
            doubt = f"the expiration {written} can be {days[0]} or {days[1]}. Write it in one of those ways."
            return Identity(_not_a_ticker(as_written), "other", None, doubt)
        option_type = OPTION_TYPES.get(_option_type(record))
        strike = record.amount("strike")
        if not (days and option_type and strike and strike > 0 and TICKER.fullmatch(record.name)):
            return _unknown_option(as_written)
        option = Instrument(record.name, option_type, strike, days[0])
    if is_adjusted(option) or record.amount("multiplier") not in (None, SHARES_PER_CONTRACT):
        doubt = f"{quoted(as_written.symbol)} is not an option on 100 shares, so only the file can value it."
        return Identity(on_underlying(option), "other", None, doubt)
    return Identity(on_underlying(option), "option", Decimal(SHARES_PER_CONTRACT))


def _unknown_option(as_written: Instrument) -> Identity:
    doubt = f"{quoted(as_written.symbol)} seems to be an option, but its type, strike or expiration cannot be read."
    return Identity(_not_a_ticker(as_written), "other", None, doubt)


def _not_a_ticker(as_written: Instrument) -> Instrument:
    """An option under its underlying's bare symbol would be added to the shares."""
    if TICKER.fullmatch(as_written.symbol):
        return Instrument(f"{as_written.symbol} OPTION")
    return as_written
