"""The accounts of a file, and the choice of one."""

import re
import unicodedata
from dataclasses import dataclass, field, replace
from decimal import Decimal

from backends.holdings_file.export import Export, ExportedHolding, NamedAccount, UnreadRow
from backends.holdings_file.parsing.numbers import as_money
from backends.holdings_file.parsing.problems import BadExport, quoted
from schemas.errors import printable
from schemas.rules.holdings import tidy
from schemas.times import UtcTime

_MASKED_NUMBER = re.compile(r"(?P<name>.*?) *(?P<number>(?:\.{2,}|…|[X*]{3,}-?|-)\w{3,})")
_ACCOUNTS_LISTED = 20
_LINKED_ACCOUNT = "BROKERAGELINK"
"""A retirement plan's row of this name is the value of an account that the file may also list in full."""


@dataclass
class Account:
    """What has been read of one account. A file that names none has one with no number and no name."""

    number: str = ""
    name: str = ""
    holdings: list[ExportedHolding] = field(default_factory=list)
    cash: list[Decimal] = field(default_factory=list)
    unread: list[UnreadRow] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.name} {self.number}".strip()

    def remark(self, line: int, text: str) -> None:
        self.remarks.append(f"Line {line}: {text}")

    def total(self) -> Decimal | None:
        values = [holding.value for holding in self.holdings if holding.value is not None]
        if self.unread or len(values) < len(self.holdings):
            return None
        return sum([*values, *self.cash], Decimal(0))


@dataclass
class Contents:
    """All that has been read of a file."""

    accounts: dict[tuple[str, str], Account] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    """Those that hold for every account."""
    as_of: UtcTime | None = None

    def account(self, number: str, name: str = "") -> Account:
        key = (_folded(number), _folded(name))
        if key not in self.accounts:
            self.accounts[key] = Account(number, name)
        return self.accounts[key]

    def labelled(self, label: str) -> Account:
        """The account of a label such as `Roth IRA ...482`."""
        label = label[:200]
        parts = _MASKED_NUMBER.fullmatch(label)
        if parts:
            return self.account(parts["number"], parts["name"])
        return self.account("", label)

    def remark(self, line: int, text: str) -> None:
        self.remarks.append(f"Line {line}: {text}")


def select(contents: Contents, part: str | None, modified_at: UtcTime) -> Export:
    everything = list(contents.accounts.values())
    named = [account for account in everything if account.label]
    chosen = everything
    if part:
        chosen = [_pick(named, part), *(_as_unread(account) for account in everything if not account.label)]
    _drop_linked_accounts(chosen)
    holdings = sorted((holding for account in chosen for holding in account.holdings), key=lambda row: row.line)
    unread = sorted((row for account in chosen for row in account.unread), key=lambda row: row.line)
    cash = [amount for account in chosen for amount in account.cash]
    if not holdings and not cash:
        if unread:
            raise BadExport(f"No row can be read. Line {unread[0].line}: {unread[0].problem}. Correct it.")
        raise BadExport("It lists no holding and no cash. Export it again. For an empty account, add a row CASH of 0.")
    return Export(
        holdings=tuple(_without_needless_zeros(holding) for holding in holdings),
        cash=as_money(sum(cash, Decimal(0))) if cash else None,
        unread=tuple(unread),
        remarks=(*contents.remarks, *(remark for account in chosen for remark in account.remarks)),
        as_of=contents.as_of,
        modified_at=modified_at,
        accounts=tuple(printable(account.label) for account in named),
        taken=tuple(NamedAccount(account.number, account.name) for account in chosen if account.label),
    )


def _without_needless_zeros(holding: ExportedHolding) -> ExportedHolding:
    instrument = holding.instrument
    if instrument.strike is not None:
        instrument = instrument._replace(strike=tidy(instrument.strike))
    return replace(
        holding,
        instrument=instrument,
        quantity=None if holding.quantity is None else tidy(holding.quantity),
        price=None if holding.price is None else as_money(holding.price),
        value=None if holding.value is None else as_money(holding.value),
        cost=None if holding.cost is None else as_money(holding.cost),
    )


def _pick(accounts: list[Account], part: str) -> Account:
    if not accounts:
        raise BadExport(f"It names no accounts, so {quoted(part)} cannot be picked. Leave the choice of account out.")
    wanted = _folded(part)
    matches = [each for each in accounts if wanted in map(_folded, (each.label, each.number, each.name))]
    last_digits = re.sub(r"^[.*x -]+", "", wanted)
    if not matches and re.search("[0-9]", last_digits):
        matches = [each for each in accounts if _folded(each.label).endswith(last_digits)]
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(quoted(account.label) for account in accounts[:_ACCOUNTS_LISTED])
    if len(accounts) > _ACCOUNTS_LISTED:
        listed += f" and {len(accounts) - _ACCOUNTS_LISTED} more"
    problem = f"{len(matches)} accounts match" if matches else "No account matches"
    raise BadExport(f"{problem} {quoted(part)}. It has {listed}. Pick one by its number, name or last digits.")


def _folded(text: str) -> str:
    """Equal for the ways in which one name gets typed."""
    words = unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split()
    return " ".join(words).rstrip(".")


def _as_unread(unnamed: Account) -> Account:
    """Rows that name no account may belong to the one that was picked."""
    if unnamed.cash:
        raise BadExport("A row of cash names no account, so no account's balance is known. Fill in its account.")
    rows = [UnreadRow(line=holding.line, problem="it names no account") for holding in unnamed.holdings]
    return Account(unread=[*rows, *unnamed.unread])


def _drop_linked_accounts(accounts: list[Account]) -> None:
    if not any(_LINKED_ACCOUNT in account.name.upper() for account in accounts):
        return
    for account in accounts:
        if _LINKED_ACCOUNT in account.name.upper():
            continue
        for holding in account.holdings:
            if holding.instrument.symbol == _LINKED_ACCOUNT:
                account.remark(holding.line, f"{_LINKED_ACCOUNT} repeats another account of the file, and is left out.")
        account.holdings = [row for row in account.holdings if row.instrument.symbol != _LINKED_ACCOUNT]
