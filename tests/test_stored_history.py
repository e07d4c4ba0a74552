"""A database of history, alerts and orders that an earlier version stored opens whole.

Each folder holds one as that format wrote it, the last snapshot in it, and the answers that it gave then.
"""

import contextlib
import shutil
from datetime import date
from typing import get_args

import pytest

from database import accounts, alerts, outbox
from database.orders import audit, restrictions, rows
from foliocast.settings.database_url import sqlite_url
from portfolio.history.past import snapshot_at
from portfolio.history.requests import TradesRequest
from portfolio.history.trades import trades_page
from schemas import wire
from schemas.gated_orders import OrderState
from schemas.snapshot import Snapshot
from schemas.times import UtcTime
from tests.harness.agent import exact
from tests.harness.histories import BlockingDatabase, HandMovedAccount
from tests.harness.processes import ROOT
from tests.test_stored_formats import contains

NO_GATE = {"orders": [], "rules": [], "halts": [], "audit": []}
"""Format 1 had none."""
FOLDERS = sorted((ROOT / "tests" / "fixtures").glob("history-format-*"))


def gate_of(connection):
    long_ago = UtcTime.at(0)
    return {
        "orders": [order for state in get_args(OrderState) for _, order in rows.in_state(connection, state, long_ago)],
        "rules": list(restrictions.all_rules(connection).values()),
        "halts": list(restrictions.all_halts(connection).items()),
        "audit": audit.page(connection, audit.Place(long_ago)).lines,
    }


def answers_of(folder, scratch):
    last = wire.decode((folder / "snapshot.json").read_bytes(), Snapshot)
    copy = shutil.copy(folder / "foliocast.db", scratch / "foliocast.db")
    with contextlib.closing(BlockingDatabase(sqlite_url(copy))) as database:
        account = HandMovedAccount(database)
        number = database.read(lambda connection: accounts.find(connection, account.ref))
        answers = {
            "history": account.history("all", last),
            "trades": account.ask(lambda timeline: trades_page(timeline, TradesRequest()), last),
            "in_june": account.ask(lambda timeline: snapshot_at(timeline, date(2026, 6, 1)), last),
            "alerts": [each.alert for each in database.read(lambda connection: alerts.of_account(connection, number))],
            "undelivered": [message.event_id for message in database.read(outbox.waiting)],
            "gate": database.read(gate_of),
        }
    return wire.encode(answers)


@pytest.mark.parametrize("part", ["history", "trades", "in_june", "alerts", "undelivered", "gate"])
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_it_gives_the_answers_that_it_gave_then(folder, part, tmp_path):
    then = exact((folder / "answers.json").read_text())
    assert contains(exact(answers_of(folder, tmp_path))[part], then.get(part, NO_GATE))
