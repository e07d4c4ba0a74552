"""An option's name, in each broker's spelling."""

import re
from decimal import Decimal

from backends.brokerage import occ
from backends.holdings_file.parsing.dates import find_dates, is_date
from schemas.instruments import Instrument, OptionType

OPTION_TYPES: dict[str, OptionType] = {"C": "call", "CALL": "call", "P": "put", "PUT": "put"}

_ROOT = r"(?P<root>\$?[A-Z]{1,6}(?:[./ ][A-Z])?[0-9]?)"
_STRIKE = r"\$?(?P<strike>[0-9]{1,3}(?:,[0-9]{3})+(?:\.[0-9]{1,4})?|[0-9]{0,6}\.?[0-9]{1,4})"
_TYPE = "(?P<type>CALL|PUT|C|P)"
_SPELLINGS = [
    re.compile(rf"[-+.]?{_ROOT} ?(?P<digits>[0-9]{{6}}) ?{_TYPE} ?{_STRIKE}"),  # -AMZN250516C190
    re.compile(rf"{_ROOT} (?P<date>.{{6,20}}) {_STRIKE} ?{_TYPE}"),  # AAPL 28MAR25 222.5 C, QQQ DEC 31 '26 $600 PUT
    re.compile(rf"{_ROOT} (?P<date>.{{6,20}}) {_TYPE} {_STRIKE}"),  # KO 3/20/2026 CALL $70.00
]
_LONGEST = 60


def parse_option(name: str) -> Instrument | None:
    """The option that an upper-case name spells. Its symbol is the root, which may be an adjusted contract's."""
    if len(name) > _LONGEST:
        return None
    standard = occ.parse(name.lstrip("-."))
    if standard:
        option = standard.option._replace(symbol=standard.root)
        return option if standard.strike else None
    for spelling in _SPELLINGS:
        parts = spelling.fullmatch(name)
        if parts is None:
            continue
        groups = parts.groupdict()
        written_date = groups.get("date") or f"20{groups['digits']}"
        days = find_dates(written_date) if is_date(written_date) else []
        strike = Decimal(parts["strike"].replace(",", ""))
        # A strike with leading zeros is what is left of a damaged OCC symbol.
        if days and strike and not re.match("0[0-9]", parts["strike"]):
            return Instrument(parts["root"], OPTION_TYPES[parts["type"]], strike, days[0])
    return None


def is_adjusted(option: Instrument) -> bool:
    """The root of a contract that does not deliver 100 shares ends in a digit."""
    return option.symbol[-1].isdigit()


def on_underlying(option: Instrument) -> Instrument:
    """The option with its underlying's symbol in place of its root."""
    root = option.symbol[:-1] if is_adjusted(option) else option.symbol
    return option._replace(symbol=occ.INDEX_OF_ROOT.get(root, root))
