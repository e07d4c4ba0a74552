"""How far each account's history has been recorded, and what is still to be fetched from its backend."""

from dataclasses import asdict, dataclass, fields

from sqlalchemy import Connection, bindparam, or_, select

from database.accounts import ACCOUNTS
from database.history.tables import ALL, PROGRESS
from schemas.account_ref import AccountRef
from schemas.times import UtcTime


@dataclass(kw_only=True)
class Progress:
    """One account's. Change its fields, and then `save` it."""

    account: int
    books: str
    """The digest of the backend's `books_id`. Only a backend that keeps a whole ledger has one."""
    own_clock: bool
    """Whether the records are dated by the backend's clock, as in a sandbox."""
    recorded_through: UtcTime | None = None
    """The latest `built_at` that has been seen."""
    rewritten_at: UtcTime | None = None
    """The `built_at` of the first snapshot since the account was last reset, or its past replaced."""
    thinned_at: UtcTime | None = None
    entries: int = 0
    """The last `number` that a fill or a movement was given."""

    opened_at: UtcTime | None = None
    """When the account was opened, if the entries reach back that far."""
    cursor: str | None = None
    """Of the last page of activity."""
    valued_through: UtcTime | None = None
    """The backend has been asked about each gap between the records up to this time."""
    unsettled_from: UtcTime | None = None
    """While pages are being fetched: the earliest time that they have touched."""

    fetches_wanted: int = 0
    """Above 0 while the backend is to be asked. It counts, so that a reason which comes during a fetch is not lost."""
    claimed_until: UtcTime | None = None
    """By the real time. Until then a worker is fetching, or resting after a failure."""
    failures: int = 0
    """How many fetches in a row have failed."""
    retries: int = 0
    """How many fetches have left the latest unexplained change unexplained."""
    retry_at: UtcTime | None = None
    """The first snapshot from then on is a reason to ask about it again."""


_LOAD = select(*(PROGRESS.c[field.name] for field in fields(Progress))).where(PROGRESS.c.account == bindparam("key"))
_SAVE = PROGRESS.update().where(PROGRESS.c.account == bindparam("key"))


def load(connection: Connection, account: int) -> Progress | None:
    row = connection.execute(_LOAD, {"key": account}).first()
    return None if row is None else Progress(**row._asdict())


def save(connection: Connection, progress: Progress) -> None:
    values = vars(progress).copy()
    connection.execute(_SAVE, {"key": values.pop("account"), **values})


def begin_anew(connection: Connection, account: int, books: str, *, own_clock: bool) -> Progress:
    """Erase whatever history the account has."""
    for table in ALL:
        connection.execute(table.delete().where(table.c.account == account))
    progress = Progress(account=account, books=books, own_clock=own_clock, fetches_wanted=1)
    connection.execute(PROGRESS.insert(), asdict(progress))
    return progress


def waiting_for_a_fetch(connection: Connection, now: UtcTime) -> list[AccountRef]:
    """The accounts whose backends are to be asked, and that no worker has claimed."""
    is_free = or_(PROGRESS.c.claimed_until.is_(None), PROGRESS.c.claimed_until <= now)
    query = (
        select(ACCOUNTS.c.backend, ACCOUNTS.c.account_id).join(PROGRESS).where(PROGRESS.c.fetches_wanted > 0, is_free)
    )
    return [AccountRef(*row) for row in connection.execute(query)]
