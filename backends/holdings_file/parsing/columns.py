"""What each column is called, in every layout."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from backends.holdings_file.parsing.problems import BadExport, quoted

SYNONYMS = {
    "symbol": "symbol, ticker, ticker symbol, stock symbol, security symbol, symbol/cusip, financial instrument, "
    "instrument, stock, underlying, symbole",
    "cusip": "cusip, isin",
    "description": "description, security description, investment name, fund name, security name, name, security, "
    "investment, fund",
    "quantity": "quantity, qty, shares, share quantity, number of shares, shares held, shares owned, units, position, "
    "contracts, menge, quantité",
    "price": "price, last price, share price, current price, market price, close price, closing price, mark price, "
    "price per share, unit price, last, mark, schlusskurs, cours de clôture",
    "value": "market value, mkt val, mkt value, current value, total value, position value, ending value, value, "
    "wert, valeur",
    "total_cost": "cost basis total, total cost basis, total cost, cost total, cost basis money, cost basis, "
    "book value, book cost, kostenbasis, einstandswert, base de coût, coût d'acquisition",
    "unit_cost": "average cost, avg cost, average cost basis, avg cost basis, cost per share, cost/share, "
    "cost basis per share, average cost per share, unit cost, price paid, purchase price, buy price, average price, "
    "avg price, entry price, avg entry price, cost price, cost basis price, einstandskurs, einstandspreis, "
    "prix de revient",
    "bare_cost": "cost",
    "percent": "percent of account, % of account, % of acct",
    "asset_type": "asset type, security type, asset category, asset class, vermögenswertkategorie, anlagekategorie, "
    "catégorie d'actifs, catégorie d'actif",
    "type": "type, kind",
    "side": "side, long/short, direction",
    "option_type": "option type, put/call, call/put, right",
    "strike": "strike, strike price",
    "expiration": "expiration, expiration date, expiry, expiry date, exp date, expires",
    "multiplier": "multiplier, mult, multipl",
    "currency": "currency, currency primary, ccy, währung, devise",
    "rate_to_base": "fx rate to base",
    "account_number": "account number, account no, account id, client account id, account name/number, plan number, "
    "fund account number, account, konto, compte",
    "account_name": "account name, account nickname, plan name",
    "detail": "data discriminator, level of detail",
    "acquired": "date acquired, acquired, acquisition date, purchase date, open date",
    "account_value": "net account value, total assets",
    "transaction": "trade date, activity date, activity/trade date, run date, settlement date, settle date, "
    "transaction date, transaction type, activity type, trans code, buy/sell, date/time, datum/zeit, date/heure, "
    "date sold, closed date, proceeds, order type, time in force, filled, exec time, trade price",
    "date": "date, time, timestamp",
    "transaction_if_dated": "action, activity, transaction, amount, commission, fee, fees",
    "section": "header, field name, feldname, nom du champ, nom champ",
}
"""Each role, and its names. If a table has several names of one role, the earliest here is used."""

MONEY = ("price", "value", "total_cost", "unit_cost", "bare_cost")
FIGURES = ("quantity", *MONEY)
FOREIGN_CURRENCY = (
    "EUR|GBP|GBX|CAD|AUD|NZD|CHF|JPY|CNY|CNH|HKD|SGD|SEK|NOK|DKK|PLN|CZK|HUF|ILS|INR|KRW|TWD|MXN|BRL|ZAR|TRY|AED"
)

_IN_FOREIGN_CURRENCY = re.compile(rf"(.+?)[ _(\[]+(?:in )?({FOREIGN_CURRENCY}|[€£¥])[)\]]?", re.I)
_IN_DOLLARS = re.compile(r"[ _(\[]+(?:in )?usd[)\]]?$")
_LONGEST_NAME = 80


def plain(name: str) -> str:
    """A name without case, spaces or punctuation, so that `Qty #` is `qty` and `cost_basis` is `Cost Basis`."""
    return re.sub(r"[^\w%]|_", "", name.casefold())


_ROLE_AND_RANK = {
    plain(name): (role, rank) for role, names in SYNONYMS.items() for rank, name in enumerate(names.split(", "))
}


@dataclass(frozen=True)
class Header:
    """Where a table has each of the roles in `SYNONYMS`."""

    line: int
    names: list[str]
    index: dict[str, int]
    currency: str
    """The foreign currency that a column's name states, as in `Value (EUR)`. Otherwise it is empty."""

    def has(self, *roles: str) -> bool:
        """Whether it has any of them."""
        return any(role in self.index for role in roles)

    def name_of(self, role: str) -> str:
        return self.names[self.index[role]] if role in self.index else ""

    @property
    def width(self) -> int:
        """Up to the last column that has a name."""
        width = len(self.names)
        while width and not self.names[width - 1]:
            width -= 1
        return width

    @property
    def of_transactions(self) -> bool:
        return self.has("transaction") or (self.has("date") and self.has("transaction_if_dated"))

    @property
    def of_positions(self) -> bool:
        return self.has("quantity") and self.has("symbol", "cusip", "description") and not self.of_transactions


def count_known(cells: Iterable[str]) -> int:
    return sum(_look_up(cell) is not None for cell in cells if len(cell) <= _LONGEST_NAME)


def read_header(line: int, names: list[str]) -> Header:
    found = []
    for position, name in enumerate(names):
        match = _look_up(name) if len(name) <= _LONGEST_NAME else None
        if match:
            role, rank, currency = match
            found.append((currency, rank, position, role))
    index: dict[str, int] = {}
    table_currency = ""
    for currency, _, position, role in sorted(found):  # A column in dollars comes before one in another currency.
        if role not in index:
            index[role] = position
            table_currency = table_currency or currency
        elif plain(names[position]) == "position":  # Beside a quantity, it says "long" or "short".
            index.setdefault("side", position)
    return Header(line, names, index, table_currency)


def refuse_repeated_columns(header: Header) -> None:
    names = [name.casefold() for name in header.names]
    for role in ("symbol", *FIGURES):
        name = header.name_of(role)
        if name and names.count(name.casefold()) > 1:
            raise BadExport(f"Line {header.line} has two columns named {quoted(name)}. Rename or delete one.")


@lru_cache(maxsize=4_096)
def _look_up(name: str) -> tuple[str, int, str] | None:
    """A name's role, its rank among the role's names, and the foreign currency that it states."""
    name = _IN_DOLLARS.sub("", name.strip().strip('"').casefold())
    foreign = _IN_FOREIGN_CURRENCY.fullmatch(name)
    if foreign:
        role, rank = _ROLE_AND_RANK.get(plain(foreign[1]), ("", 0))
        return (role, rank, foreign[2].upper()) if role in MONEY else None
    # A short name may be followed by the long one, as in "Qty (Quantity)". Both must mean the same, because
    # "Cost (total)" is not "Cost".
    short, _, long = name.partition("(")
    match = _ROLE_AND_RANK.get(plain(name))
    if match is None and long:
        first = _ROLE_AND_RANK.get(plain(short))
        second = _ROLE_AND_RANK.get(plain(long))
        if first and second and first[0] == second[0]:
            match = second
    return (*match, "") if match else None
