"""Making the five calls, and making them again until their answers are shown to belong to one moment."""

import asyncio
from collections.abc import Sequence

from backends.fanout import fetch_snapshot
from backends.origin import account_ref
from runtime.clocks import Clocks
from runtime.tasks import together
from schemas.errors import Failure, NatsUnavailable
from schemas.events import EventMark
from schemas.held_orders import NONE_HELD
from schemas.rules.assembly import as_verified, with_warning
from schemas.rules.gate.snapshot_merge import with_held_orders
from schemas.rules.verifying import LISTS_LAG, adds_up, lists_lag, no_trade_between, unexplained_changes
from schemas.snapshot import Snapshot, Trade
from schemas.times import UtcTime
from snapshot_store import Store, Stored
from worker.rebuild.lease import Deferred, RebuildLeases
from worker.state import AccountState

TRIES = 3
TIMEOUT_SHARE = 0.8
"""The share of FOLIOCAST_TIMEOUT that the calls get, so that a reader hears their failure before its own deadline."""
LONGEST_LAG = 30.0
"""If the backend's lists still disagree after this long, the change was no fill, but a transfer or the like."""


class SnapshotBuilder:
    """Builds an account's snapshot from its backend. The caller has claimed the first round of calls."""

    def __init__(self, store: Store, leases: RebuildLeases, clocks: Clocks) -> None:
        self._store = store
        self._leases = leases
        self._clocks = clocks

    async def build(self, account: AccountState, stored: Stored[Snapshot], last_event: EventMark | None) -> Snapshot:
        """When tries, time or budget run out, the result is unverified: readers prefer that to an error."""
        earlier_history = None
        if stored.value:
            if stored.value.freshness.verified:
                account.note_verified(stored.value)
                account.note_not_lagging()
            else:
                earlier_history = stored.value.recent_trades

        snapshot = await self._try(account, last_event, earlier_history)
        for _ in range(TRIES - 1):
            if not self._worth_another_try(account, snapshot):
                break
            last_event, lease = await together(self._store.last_event(account.id), self._leases.read(account))
            if not self._leases.affordable(account, lease, stored.revision):
                break
            if isinstance(await self._leases.claim(account, lease, stored.revision), Deferred):
                break
            snapshot = await self._try(account, last_event, snapshot.recent_trades)
        account.note_built()
        return await self._with_held_orders(snapshot) if account.options.shows_held_orders else snapshot

    async def _with_held_orders(self, snapshot: Snapshot) -> Snapshot:
        """They are read after the calls. The gate copies them before it sends an order, so none is shown twice."""
        stored_account = account_ref(snapshot)
        assert stored_account is not None
        try:
            held = await self._store.read_held_orders(stored_account)
        except NatsUnavailable:
            return with_held_orders(snapshot, None)
        return with_held_orders(snapshot, held or NONE_HELD)

    def _worth_another_try(self, account: AccountState, snapshot: Snapshot) -> bool:
        if snapshot.freshness.verified or LISTS_LAG in snapshot.summary.warnings:
            return False
        now = self._clocks.monotonic()
        return not any(account.too_late_for(read, now) for read in account.reads)

    async def _try(
        self, account: AccountState, last_event: EventMark | None, earlier_history: Sequence[Trade] | None
    ) -> Snapshot:
        """One round of calls. There are two ways to verify it.

        Cash and quantities may be the last verified snapshot's plus the new trades. Or a history read before the
        other four calls, `earlier_history`, may agree with one read after them, so that no trade fell in between.
        """
        snapshot = await self._fetch(account, last_event, history_last=earlier_history is not None)
        earlier = account.last_verified
        if earlier and adds_up(earlier, snapshot):
            return as_verified(snapshot)
        if earlier_history is not None and no_trade_between(earlier_history, snapshot.recent_trades):
            return self._verified_unless_lagging(account, snapshot)
        return snapshot

    def _verified_unless_lagging(self, account: AccountState, snapshot: Snapshot) -> Snapshot:
        """Equal histories prove nothing about a fill that the backend has not yet put in its history."""
        earlier = account.last_verified
        if earlier is None or not account.options.lists_may_lag:
            return as_verified(snapshot)
        now = self._clocks.monotonic()
        if lists_lag(earlier, snapshot, account.accepted_changes) and account.note_lagging(now) < LONGEST_LAG:
            return with_warning(snapshot, LISTS_LAG)
        changes = unexplained_changes(earlier, snapshot)
        if changes:
            account.accept_unexplained(changes, now)
        return as_verified(snapshot)

    async def _fetch(self, account: AccountState, last_event: EventMark | None, *, history_last: bool) -> Snapshot:
        timeout = TIMEOUT_SHARE * account.options.timeout
        began = self._clocks.now()
        try:
            async with asyncio.timeout(timeout):
                snapshot = await fetch_snapshot(
                    account.config.backend,
                    began=UtcTime.at(began.wall),
                    ttl=account.options.ttl,
                    event=last_event,
                    history_last=history_last,
                )
        except TimeoutError:
            message = f"The backend did not answer within {timeout:g} s. Try again shortly."
            raise Failure("backend_unavailable", message) from None
        account.note_calls(began.monotonic, self._clocks.monotonic())
        if snapshot.account.account_id != account.id:
            message = "The backend now gives another account for the same credentials. Restart the workers."
            raise Failure("bad_backend_reply", message)
        return snapshot
