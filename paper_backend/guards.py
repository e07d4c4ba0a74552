"""Checks that run before each request, and between requests."""

import asyncio
import contextlib
import logging
import sqlite3
from collections.abc import Sequence
from typing import Protocol

from paper_backend.errors import RequestRefused
from paper_backend.repository.orders import OrderRepository
from schemas.times import CLOCK_SKEW, Clock
from schemas.trading import PLAN_SECONDS

log = logging.getLogger(__name__)

CHECK_EVERY = 0.25


class Guard(Protocol):
    """Notices a change in the backend's surroundings."""

    def check(self) -> None:
        """Raises `RequestRefused` if no request may be served."""


async def keep_checking(guards: Sequence[Guard]) -> None:
    """Check at intervals, so that a change is dealt with even if no request comes. A refusal is for good."""
    try:
        while True:
            for guard in guards:
                guard.check()
            await asyncio.sleep(CHECK_EVERY)
    except RequestRefused as refusal:
        log.error("%s", refusal)


class ClockStepGuard:
    """Keeps plans from lasting longer when the wall clock is set back.

    A plan's expiry is wall time, because other processes and later runs compare it too. So a step is measured against
    the monotonic clock, and taken off every pending plan. Two processes on one database each take it off, which only
    makes a plan lapse early. Working orders are checked afresh, because what was known of them begins at a later time.
    """

    def __init__(self, db: sqlite3.Connection, clock: Clock, monotonic: Clock) -> None:
        self._orders = OrderRepository(db)
        self._clock = clock
        self._monotonic = monotonic
        self._lead = clock() - monotonic()
        """How far the wall clock was ahead of the monotonic one, at the most, since the last step back."""
        # A plan that seems to be made in the future predates a step that no process saw, so its age is unknown.
        with contextlib.suppress(sqlite3.Error):
            self._orders.cut_short_plans_beyond(clock() + PLAN_SECONDS + CLOCK_SKEW, to=clock())
            self._orders.check_all_by(int(clock()))

    def check(self) -> None:
        lead = self._clock() - self._monotonic()
        step_back = self._lead - lead
        if step_back <= CLOCK_SKEW:
            self._lead = max(self._lead, lead)
            return
        # If the database cannot be written, no plan can be confirmed either, and the next check tries again.
        with contextlib.suppress(sqlite3.Error):
            self._orders.check_all_by(int(self._clock()))
            self._orders.shorten_plans(step_back)
            self._lead = lead
