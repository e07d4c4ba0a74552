"""Messages that are still to be sent, each to one destination.

One is added in the transaction that gives cause for it, and removed once it has been sent. So it is sent at least once,
whichever process dies. Any process may add one. A worker that serves its account sends it.
"""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, ForeignKey, Integer, LargeBinary, Table, Text, and_, select

from database.accounts import ACCOUNTS
from database.columns import ForeignText, Moment, metadata
from schemas.account_ref import AccountRef
from schemas.times import UtcTime

ALERTS_SUBJECT = "alerts"
"""The destination of an event for `NS.alerts.ACCOUNT`."""
EVERY_URL = "notify"
"""The destination of a text for FOLIOCAST_NOTIFY. A worker replaces it by a message for the digest of each URL."""

OUTBOX = Table(
    "foliocast_outbox",
    metadata,
    Column("event_id", ForeignText, primary_key=True),
    Column("destination", Text, primary_key=True),
    Column("account", ForeignKey(ACCOUNTS.c.number), nullable=False),
    Column("body", LargeBinary, nullable=False),
    # When it is next to be tried. A worker that is sending it keeps moving this on, so that no other does.
    Column("due_at", Moment, nullable=False),
    Column("failures", Integer, nullable=False, default=0),
    Column("failing_since", Moment),
)

_WAITING = (
    select(ACCOUNTS.c.backend, ACCOUNTS.c.account_id, OUTBOX.c.event_id, OUTBOX.c.destination, OUTBOX.c.due_at)
    .join_from(OUTBOX, ACCOUNTS)
    .order_by(OUTBOX.c.due_at)
)


class Waiting(NamedTuple):
    """A message in the outbox, as one read found it."""

    account: AccountRef
    event_id: str
    destination: str
    due_at: UtcTime


class Claimed(NamedTuple):
    """What the worker that is to send a message needs of it."""

    body: bytes
    failures: int
    failing_since: UtcTime | None


def add(
    connection: Connection, account_number: int, event_id: str, destination: str, body: bytes, now: UtcTime
) -> None:
    row = {"account": account_number, "event_id": event_id, "destination": destination, "body": body, "due_at": now}
    connection.execute(OUTBOX.insert(), row)


def waiting(connection: Connection) -> list[Waiting]:
    """Every message, the first that is due first."""
    rows = connection.execute(_WAITING)
    return [Waiting(AccountRef(row.backend, row.account_id), row.event_id, row.destination, row.due_at) for row in rows]


def readdress(connection: Connection, message: Waiting, destinations: Iterable[str]) -> None:
    """Replace the message by one for each destination, unless another worker has."""
    row = connection.execute(OUTBOX.delete().where(_is(message)).returning(OUTBOX)).first()
    if row is None:
        return
    for destination in destinations:
        add(connection, row.account, row.event_id, destination, row.body, row.due_at)


def claim(connection: Connection, message: Waiting, until: UtcTime) -> Claimed | None:
    """None if another worker has claimed it since it was read."""
    claiming = OUTBOX.update().where(_is(message), OUTBOX.c.due_at == message.due_at).values(due_at=until)
    row = connection.execute(claiming.returning(OUTBOX)).first()
    return None if row is None else Claimed(row.body, row.failures, row.failing_since)


def extend_claim(connection: Connection, message: Waiting, until: UtcTime) -> None:
    connection.execute(OUTBOX.update().where(_is(message)).values(due_at=until))


def retry_later(connection: Connection, message: Waiting, failures: int, since: UtcTime, due_at: UtcTime) -> None:
    retry = OUTBOX.update().where(_is(message))
    connection.execute(retry.values(failures=failures, failing_since=since, due_at=due_at))


def remove(connection: Connection, message: Waiting) -> None:
    connection.execute(OUTBOX.delete().where(_is(message)))


def forget_due_before(connection: Connection, moment: UtcTime) -> None:
    """For those whose account or URL no worker has any longer."""
    connection.execute(OUTBOX.delete().where(OUTBOX.c.due_at < moment))


def _is(message: Waiting) -> ColumnElement[bool]:
    return and_(OUTBOX.c.event_id == message.event_id, OUTBOX.c.destination == message.destination)
