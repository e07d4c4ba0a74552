"""Making the five calls, and making them again until their answers are shown to belong to one moment."""

import asyncio
from collections.abc import Sequence

from backends.fanout import fetch, fetch_in_order
from runtime.tasks import together
from schemas.errors import Failure
from schemas.events import EventMark
from schemas.rules.assembly import AccountReplies, RecentTrades, as_verified, assemble
from schemas.rules.verifying import adds_up, no_trade_between
from schemas.snapshot import Snapshot, Trade
from schemas.times import Clock, UtcTime
from snapshot_store import Store, Stored
from worker.rebuild.lease import Deferred, RebuildLeases
from worker.state import AccountState

TRIES = 3
TIMEOUT_SHARE = 0.8
"""The share of FOLIOCAST_TIMEOUT that the calls get, so that a reader hears their failure before its own deadline."""


class SnapshotBuilder:
    """Builds an account's snapshot from its backend. The caller has claimed the first round of calls."""

    def __init__(self, store: Store, leases: RebuildLeases, clock: Clock) -> None:
        self._store = store
        self._leases = leases
        self._clock = clock

    async def build(self, account: AccountState, stored: Stored[Snapshot], last_event: EventMark | None) -> Snapshot:
        """When tries, time or budget run out, the result is unverified: readers prefer that to an error."""
        earlier_history = None
        if stored.value:
            if stored.value.freshness.verified:
                account.note_verified(stored.value)
            else:
                earlier_history = stored.value.recent_trades

        snapshot = await self._try(account, last_event, earlier_history)
        for _ in range(TRIES - 1):
            if snapshot.freshness.verified or account.reads_due_before_build(self._clock()):
                break
            last_event, lease = await together(self._store.last_event(account.id), self._store.read_lease(account.id))
            if not self._leases.affordable(account, lease):
                break
            if isinstance(await self._leases.claim(account, lease, stored.revision), Deferred):
                break
            snapshot = await self._try(account, last_event, snapshot.recent_trades)
        return snapshot

    async def _try(
        self, account: AccountState, last_event: EventMark | None, earlier_history: Sequence[Trade] | None
    ) -> Snapshot:
        """One round of calls. There are two ways to verify it.

        Cash and quantities may be the last verified snapshot's plus the new trades. Or a history read before the
        other four calls, `earlier_history`, may agree with one read after them, so that no trade fell in between.
        """
        began = self._clock()
        holdings, history = await self._fetch(account, history_last=earlier_history is not None)
        account.note_build_time(self._clock() - began)
        if holdings.account.account_id != account.id:
            message = "The backend now gives another account for the same credentials. Restart the workers."
            raise Failure("bad_backend_reply", message)

        snapshot = assemble(holdings, history, began=UtcTime.at(began), ttl=account.options.ttl, event=last_event)
        if account.last_verified and adds_up(account.last_verified, snapshot):
            return as_verified(snapshot)
        if earlier_history is not None and no_trade_between(earlier_history, snapshot.recent_trades):
            return as_verified(snapshot)
        return snapshot

    async def _fetch(self, account: AccountState, *, history_last: bool) -> tuple[AccountReplies, RecentTrades]:
        timeout = TIMEOUT_SHARE * account.options.timeout
        try:
            async with asyncio.timeout(timeout):
                if history_last:
                    return await fetch_in_order(account.config.backend)
                return await fetch(account.config.backend)
        except TimeoutError:
            message = f"The backend did not answer within {timeout:g} s. Try again shortly."
            raise Failure("backend_unavailable", message) from None
