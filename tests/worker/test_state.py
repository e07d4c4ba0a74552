import math

import pytest

from runtime.clocks import Now
from schemas.events import EventMark
from schemas.rules.assembly import as_verified
from schemas.times import UtcTime
from tests.harness.samples import NOW, pending, snapshot
from worker import WorkerOptions
from worker.state import AccountState


def demand(stored=None, *, read_at=-math.inf, event=None, now=NOW, build_time=0, **options):
    """Both clocks show the same time here."""
    account = AccountState("a", None, WorkerOptions(**options), read_at=read_at, build_time=build_time)
    return account.demand(stored or as_verified(snapshot()), 1, event, Now(now, now))


def test_an_account_that_is_left_alone_needs_nothing_even_when_expired():
    assert demand(now=NOW + 3600) is None


def test_an_event_that_is_not_covered_needs_a_rebuild_now():
    assert demand(event=EventMark(1, UtcTime.at(NOW))) == (-math.inf, "event")


@pytest.mark.parametrize(("build_time", "due"), [(0.05, 8), (1.5, 7), (20, 5)])
def test_keep_warm_begins_early_enough_for_the_backend(build_time, due):
    assert demand(read_at=NOW, build_time=build_time) == (NOW + due, "keep_warm")


def test_keep_warm_ends_and_can_be_off_or_endless():
    assert demand(read_at=NOW - 113) is None
    assert demand(read_at=NOW, keep_warm=0) is None
    assert demand(read_at=NOW, ttl=0) is None
    assert demand(keep_warm=math.inf) == (NOW + 8, "keep_warm")


def test_a_pending_trade_is_rebuilt_at_its_expiry_and_does_not_hasten_keep_warm():
    assert demand(as_verified(snapshot(pending=[pending("t", NOW + 1)])), read_at=NOW) == (NOW + 1, "expiry")


def test_an_unverified_snapshot_is_tried_again():
    assert demand(snapshot())[1] == "unverified"
