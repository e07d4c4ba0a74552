"""Setting alerts, and looking at what became of them."""

from sqlalchemy import select

from database import outbox
from database.alerts import ALERTS
from tests.harness.agent import exact
from tests.harness.waiting import until

LOSS = {"metric": "equity", "direction": "below", "threshold": 99_000}


def lose(platform, dollars=2000, account_id="paper-001"):
    """A fee that nobody announces. A negative one is a gain."""
    platform.fill("buy", fee=dollars, account_id=account_id)
    platform.fill("sell", account_id=account_id)


def codes(answer):
    return [warning["code"] for warning in answer["warnings"]]


async def listen(connection):
    """A list that grows by each event on any account's subject."""
    events = []

    async def note(message):
        events.append(exact(message.data))

    await connection.subscribe("foliocast.alerts.*", cb=note)
    await connection.flush()
    await connection.flush()
    return events


async def rows(database):
    return await database.read(lambda connection: connection.execute(select(ALERTS)).all())


async def fired_rows(database):
    return [row for row in await rows(database) if row.fired_at is not None]


async def unsent(database):
    return await database.read(lambda connection: connection.execute(select(outbox.OUTBOX)).all())


async def all_sent(database, timeout=30):
    """Wait until an alert has fired, and no message is left to send."""

    async def is_done():
        return await fired_rows(database) and not await unsent(database)

    await until(is_done, timeout)
