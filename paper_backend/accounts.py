"""Opening, finding and resetting paper accounts. Only a token's hash is stored."""

import hashlib
import secrets
import sqlite3
from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

from paper_backend import outbox
from paper_backend.books import Refused, columns
from paper_backend.database import micros, transaction
from schemas.errors import printable
from schemas.events import account_changed
from schemas.rules.holdings import Holding
from schemas.times import UtcTime

PriceKind = Literal["simulated", "real"]

OPENING_BALANCE = Decimal("100000.00")
RESET = "reset"


class Start(NamedTuple):
    """What an account opens with. Its first `day_pl` counts from `equity`."""

    balance: Decimal
    starting_balance: Decimal
    equity: Decimal
    holdings: Sequence[Holding] = ()


FLAT = Start(OPENING_BALANCE, OPENING_BALANCE, OPENING_BALANCE)


def kind_of(source: str) -> PriceKind:
    return "simulated" if source == "simulated" else "real"


def new_token() -> str:
    return f"fc_{secrets.token_urlsafe(32)}"


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()  # tokens are random, so a fast hash is enough


def open_account(
    db: sqlite3.Connection,
    token: str,
    prices: PriceKind,
    now: float,
    account_id: str | None = None,
    start: Start = FLAT,
) -> str:
    """The id of the token's account, which is opened unless it exists."""
    with transaction(db):
        if row := by_token(db, token):
            return str(row["account_id"])
        if account_id is None:
            account_id = f"paper-{db.execute('SELECT count(*) + 1 FROM accounts').fetchone()[0]:03}"
        amounts = str(start.starting_balance), str(start.balance), str(start.equity)
        db.execute(
            "INSERT INTO accounts VALUES (?,?,?,?,?,?,?)", (account_id, _hash(token), prices, *amounts, micros(now))
        )
        for holding in start.holdings:
            store_holding(db, account_id, holding)
    return account_id


def store_holding(db: sqlite3.Connection, account_id: str, holding: Holding) -> None:
    key = account_id, *columns(holding.instrument)
    db.execute("DELETE FROM positions WHERE (account_id, symbol, option_type, strike, expiration) = (?,?,?,?,?)", key)
    if holding.quantity:
        db.execute("INSERT INTO positions VALUES (?,?,?,?,?,?,?)", (*key, str(holding.quantity), str(holding.cost)))


def by_token(db: sqlite3.Connection, token: str) -> sqlite3.Row | None:
    row: sqlite3.Row | None = db.execute("SELECT * FROM accounts WHERE token_hash = ?", (_hash(token),)).fetchone()
    return row


def listing(db: sqlite3.Connection) -> list[sqlite3.Row]:
    held = "(SELECT count(*) FROM positions WHERE positions.account_id = accounts.account_id)"
    return db.execute(f"SELECT *, {held} AS positions FROM accounts ORDER BY rowid").fetchall()


def reset(db: sqlite3.Connection, account_id: str, now: float) -> None:
    """Back to the starting balance, with no positions and no history. The token stays."""
    with transaction(db):
        restart = "balance = starting_balance, opening_equity = starting_balance, opened_at = ?"
        if not db.execute(f"UPDATE accounts SET {restart} WHERE account_id = ?", (micros(now), account_id)).rowcount:
            raise Refused(f"There is no paper account {printable(account_id)!r}.", 404)
        db.execute("DELETE FROM positions WHERE account_id = ?", (account_id,))
        db.execute("DELETE FROM trades WHERE account_id = ?", (account_id,))
        outbox.add(db, account_changed(account_id, RESET, source=outbox.SOURCE, time=UtcTime.at(now)))
