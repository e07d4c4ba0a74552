"""A worker records a batch of snapshots without keeping their accounts locked for long, since orders wait for those."""

import itertools

import pytest
from msgspec.structs import replace

from database import accounts
from schemas.account_ref import AccountRef
from tests.harness.histories import HandMovedAccount
from worker.history.recorder import LONGEST_TRANSACTION, HistoryRecorder
from worker.snapshot_feed import WrittenSnapshot


class WatchedDatabase:
    """After each commit, it notes which accounts the database has."""

    def __init__(self, database):
        self._database = database
        self.after_commits = []

    async def write(self, work):
        result = await self._database.write(work)
        self.after_commits.append("".join(await self._database.read(accounts.ids)))
        return result


def written(account_id):
    new = HandMovedAccount(None, ref=AccountRef("backend", account_id)).built()
    snapshot = replace(new.snapshot, freshness=replace(new.snapshot.freshness, origin="backend"))
    return WrittenSnapshot(snapshot, new.written_at)


@pytest.mark.parametrize(
    ("seconds_for_each", "after_commits"),
    [(0, ["abc"]), (0.6 * LONGEST_TRANSACTION, ["ab", "abc"]), (60, ["a", "ab", "abc"])],
)
async def test_a_slow_batch_is_committed_in_parts(database, seconds_for_each, after_commits):
    watched = WatchedDatabase(database)
    times = itertools.count(0, seconds_for_each)
    fetches = []
    recorder = HistoryRecorder(watched, lambda: fetches.append("wanted"), lambda: next(times), own_clock=False)
    await recorder.record([written("c"), written("a"), written("b")])
    assert watched.after_commits == after_commits
    assert fetches
