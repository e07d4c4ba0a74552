"""Opening, finding, resetting and deleting paper accounts. Only a token's hash is stored."""

import hashlib
import secrets
import sqlite3
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from paper_backend.database import transaction
from paper_backend.errors import RequestRefused
from paper_backend.repository.accounts import LATEST_MARKET, AccountRepository, AccountRow, PriceKind
from paper_backend.repository.books import BooksRepository
from paper_backend.repository.cash_movements import CashMovementRepository
from paper_backend.repository.copies import Copy, CopyRepository
from paper_backend.repository.day_totals import DayTotalRepository
from paper_backend.repository.defaults import DefaultRepository
from paper_backend.repository.fills import FillRepository
from paper_backend.repository.known_prices import KnownPrice, KnownPriceRepository
from paper_backend.repository.orders import OrderRepository
from paper_backend.repository.outbox import EVENT_SOURCE, OutboxRepository
from paper_backend.repository.positions import PositionRepository
from paper_backend.repository.splits import SplitRepository
from schemas.errors import printable
from schemas.events import account_changed
from schemas.instruments import Instrument
from schemas.rules.holdings import Holding
from schemas.times import UtcTime

OPENING_BALANCE = Decimal("100000.00")
RESET_REASON = "reset"
"""The `reason` of the event that announces a reset."""


class InitialState(NamedTuple):
    """What an account opens with. Its first `day_pl` counts from `equity`."""

    balance: Decimal
    starting_balance: Decimal
    equity: Decimal
    holdings: Sequence[Holding] = ()
    copy: Copy | None = None
    known_prices: Sequence[tuple[Instrument, KnownPrice]] = ()
    """By key: the real prices with which later ones are compared, to notice a split."""


CASH_ONLY = InitialState(balance=OPENING_BALANCE, starting_balance=OPENING_BALANCE, equity=OPENING_BALANCE)


def kind_of(source: str) -> PriceKind:
    """The kind of prices that the source of that name gives."""
    return "simulated" if source == "simulated" else "real"


def new_token() -> str:
    return f"fc_{secrets.token_urlsafe(32)}"


def open_account(
    db: sqlite3.Connection,
    token: str,
    prices: PriceKind,
    now: float,
    account_id: str | None = None,
    start: InitialState = CASH_ONLY,
) -> str:
    """The id of the token's account, which is opened unless it exists."""
    with transaction(db):
        existing = find_by_token(db, token)
        if existing is not None:
            return existing.account_id
        if account_id is None:
            account_id = f"paper-{AccountRepository(db).count_ever_opened() + 1:03}"
        add_account(db, token, prices, now, account_id, start)
    return account_id


def add_account(
    db: sqlite3.Connection, token: str, prices: PriceKind, now: float, account_id: str, start: InitialState
) -> None:
    """Call it inside a transaction."""
    AccountRepository(db).add(_opened(account_id, prices, start, now), hash_of(token))
    _open_books(db, account_id, start)


def find_by_token(db: sqlite3.Connection, token: str) -> AccountRow | None:
    return AccountRepository(db).find_by_token_hash(hash_of(token))


def add_token(db: sqlite3.Connection, account_id: str, token: str) -> None:
    """One more token for the account. Those that it has go on working."""
    AccountRepository(db).add_token_hash(account_id, hash_of(token))


def keep_only_token(db: sqlite3.Connection, account_id: str, token: str) -> None:
    """End every other token of the account."""
    with transaction(db):
        AccountRepository(db).replace_token_hashes(account_id, hash_of(token))


def opening_cash(db: sqlite3.Connection, account: AccountRow) -> Decimal:
    """What the account was opened with, before any deposit or withdrawal. For a copy, that includes its holdings."""
    return account.starting_balance - CashMovementRepository(db).net_deposits(account.account_id)


def reset(db: sqlite3.Connection, account_id: str, now: float, start: InitialState | None = None) -> None:
    """Begin again with `start`, or else with the opening cash alone, in the latest market. The token stays."""
    with transaction(db):
        account = _existing(db, account_id)
        if start is None:
            cash = opening_cash(db, account)
            start = InitialState(balance=cash, starting_balance=cash, equity=cash)
        reopen(db, account, start, now)
        announce_change(db, account_id, RESET_REASON, now)


def reopen(db: sqlite3.Connection, account: AccountRow, start: InitialState, now: float) -> None:
    """Replace its books, with no event. Call it inside a transaction."""
    AccountRepository(db).update(_opened(account.account_id, account.prices, start, now))
    _erase_books(db, account.account_id)
    _open_books(db, account.account_id, start)


def delete(db: sqlite3.Connection, account_id: str, now: float) -> None:
    """Only its events stay. The last of them outdates its snapshot, which can then no longer be rebuilt."""
    with transaction(db):
        _existing(db, account_id)
        _erase_books(db, account_id)
        DefaultRepository(db).forget(account_id)
        AccountRepository(db).delete(account_id)
        announce_change(db, account_id, "deleted", now)


def count_working_orders(db: sqlite3.Connection, prices: PriceKind, now: float) -> Counter[str]:
    """By account. An order whose time is up does not count, whether or not it is marked yet."""
    counts: Counter[str] = Counter()
    for order in OrderRepository(db).working(prices):
        if order.ends_at > now:
            counts[order.account_id] += 1
    return counts


def announce_change(
    db: sqlite3.Connection, account_id: str, reason: str, now: float, amount: Decimal | None = None
) -> None:
    """Put an event in the outbox, which makes the workers rebuild the account. `amount` is cash that came or went."""
    event = account_changed(account_id, reason, source=EVENT_SOURCE, time=UtcTime.at(now), amount=amount)
    OutboxRepository(db).add(event)


def _existing(db: sqlite3.Connection, account_id: str) -> AccountRow:
    account = AccountRepository(db).find(account_id)
    if account is None:
        raise RequestRefused(f"There is no paper account {printable(account_id)!r}.", 404)
    return account


def _opened(account_id: str, prices: PriceKind, start: InitialState, now: float) -> AccountRow:
    return AccountRow(
        account_id=account_id,
        prices=prices,
        starting_balance=start.starting_balance,
        balance=start.balance,
        opening_equity=start.equity,
        opened_at=UtcTime.at(now),
        market=LATEST_MARKET,
    )


def _open_books(db: sqlite3.Connection, account_id: str, start: InitialState) -> None:
    BooksRepository(db).open(account_id, start.balance, start.holdings)
    for holding in start.holdings:
        PositionRepository(db).save(account_id, holding)
    for key, known in start.known_prices:
        KnownPriceRepository(db).save(account_id, key, known)
    if start.copy is not None:
        CopyRepository(db).add(account_id, start.copy)


def _erase_books(db: sqlite3.Connection, account_id: str) -> None:
    PositionRepository(db).delete_all(account_id)
    OrderRepository(db).delete_all(account_id)
    FillRepository(db).delete_all(account_id)
    DayTotalRepository(db).delete_all(account_id)
    CashMovementRepository(db).delete_all(account_id)
    SplitRepository(db).delete_all(account_id)
    KnownPriceRepository(db).delete_all(account_id)
    CopyRepository(db).delete(account_id)


def hash_of(token: str) -> str:
    # Tokens are random and cannot be guessed, so a fast hash is enough.
    return hashlib.sha256(token.encode()).hexdigest()
