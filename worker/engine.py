"""Takes events and refresh requests, marks accounts due, and runs the rebuilds that the scheduler hands out."""

import asyncio
import logging
import math
import random
from collections.abc import Container, Mapping
from functools import partial

from runtime.backoff import Backoff
from runtime.clocks import Clocks
from runtime.tasks import BackgroundTasks, together
from schemas.account_ref import AccountRef
from schemas.errors import Failure, Misconfigured, NatsUnavailable, printable
from schemas.leases import Handover
from schemas.rules.freshness import covers
from snapshot_store import IN_PROGRESS, Store
from worker import metrics
from worker.acks import Delivery, UnacknowledgedEvents
from worker.identify import AccountIdentifier
from worker.options import AccountConfig, WorkerOptions
from worker.peers import Peers
from worker.rebuild.rebuilder import BACKOFF, Rebuilder
from worker.refresh import RefreshResponder
from worker.scheduler import Scheduler
from worker.state import NEVER, AccountState, RebuildRequest

log = logging.getLogger(__name__)

NATS_BACKOFF = Backoff(first=0.5, longest=4)
PEER_REQUEST_SECONDS = 10.0
"""For how long another worker's request for a rebuild stays open, if the budget delays it."""
SHORTEST_SLEEP = 0.001
OVERLOADED_DELAY = 0.05
"""A timer that is this late shows that the worker is short of CPU."""


class Engine:
    """The worker without its connections. The simulation runs this same class."""

    def __init__(self, store: Store, options: WorkerOptions, clocks: Clocks, jitter: random.Random) -> None:
        self._store = store
        self._options = options
        self._clocks = clocks
        name = f"{jitter.getrandbits(64):016x}"
        self._peers = Peers(store, name)
        self._identifier = AccountIdentifier(options.timeout, jitter)
        self._rebuilder = Rebuilder(store, self._peers, clocks, jitter, name)
        self._responder = RefreshResponder(store, clocks, self._queue)
        self._scheduler = Scheduler(clocks.monotonic)
        self._unacknowledged = UnacknowledgedEvents()
        # The accounts whose backends have said which they are, by id.
        self._accounts: dict[str, AccountState] = {}
        # How many accounts are still to be identified.
        self._unidentified = 0
        # Accounts that this worker lacks, and whose held events a task is handing over to the others.
        self._handing_over: set[str] = set()
        # The rebuilds, the handovers and the answers to refresh requests that are in flight.
        self._tasks = BackgroundTasks()
        # Fires at `_timer_due`, which is no later than when the scheduler next has an account. None while none is set.
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf
        # Once set, no rebuild starts.
        self._stopping = False

    @property
    def accounts(self) -> Mapping[str, AccountState]:
        """Those that this worker serves, by id."""
        return self._accounts

    @property
    def unidentified(self) -> int:
        """How many accounts' backends have not yet said which they are."""
        return self._unidentified

    @property
    def failing_accounts(self) -> int:
        """How many are not identified, or failed their last rebuild."""
        return self._unidentified + sum(account.failure is not None for account in self._accounts.values())

    @property
    def least_budget_left(self) -> float:
        """The smallest share that any account has left of its burst of requests."""
        now = self._clocks.wall()
        # A copy, because Prometheus's client may ask from another thread.
        claims = [account.last_claim for account in list(self._accounts.values()) if account.last_claim]
        return min((budget.left(lease, now) for budget, lease in claims), default=1)

    def state_of(self, account: AccountRef) -> AccountState | None:
        """None unless this worker serves it. Others share the database, and their backends can have the same ids."""
        state = self._accounts.get(account.account_id)
        return state if state and state.ref == account else None

    async def add_account(self, config: AccountConfig) -> str:
        """Learn the account's id, however long its backend fails, and serve it from then on. Returns the id."""
        self._unidentified += 1
        try:
            account = AccountState(await self._identifier.identify(config), config, self._options)
        finally:
            self._unidentified -= 1
        duplicate = self._accounts.get(account.id)
        if duplicate:
            raise Misconfigured(
                f"{duplicate.config.label} and {config.label} are both the account {printable(duplicate.id)!r}. "
                "Remove one, or have it pick another account. If they are two accounts of one id, give a file another "
                "`name`, and any other a FOLIOCAST_NAMESPACE of its own."
            )
        now = self._clocks.now()
        # Nobody may have heard the account's events while no worker ran, so an expired snapshot is replaced now.
        account.distrust_snapshots_before(now.monotonic - self._options.ttl)
        self._accounts[account.id] = account
        await self._store.serve_refresh(account.id, partial(self._on_refresh, account))
        self._queue(account)
        self._tasks.start(self._rebuilder.share_credential_check(account, now.wall))
        return account.id

    async def remove_accounts(self, configs: Container[AccountConfig]) -> None:
        """Their readers turn to the backend, and their events go to the other workers. A rebuild under way ends."""
        removed = [account for account in self._accounts.values() if account.config in configs]
        for account in removed:
            del self._accounts[account.id]
            account.reads.close(NatsUnavailable("This worker no longer has the account."))
            self._hand_over(account.id)
        await together(*(self._store.stop_serving_refresh(account.id) for account in removed))

    async def on_event(self, delivery: Delivery) -> None:
        account = self._accounts.get(delivery.account_id)
        metrics.note_event(own=account is not None)
        if account and account.stored_freshness and covers(account.stored_freshness, delivery.event):
            await self._acknowledge(delivery)
            return
        older = self._unacknowledged.hold(delivery)
        if account:
            self._queue(account)
        else:
            self._hand_over(delivery.account_id)
        if older:
            await self._acknowledge(older)

    async def extend_held_events(self) -> None:
        """Put off their next delivery. It still comes in the usual time once this worker has died."""
        for delivery in self._unacknowledged.to_extend():
            if delivery.account_id in self._accounts:  # a handover that failed is tried again only at a delivery
                await self._store.reply(delivery.ack_subject, IN_PROGRESS)

    async def listen_to_peers(self) -> None:
        """Take up what other workers hand over, until cancelled."""
        await self._peers.listen(self._on_handover, on_overflow=lambda: self.queue_all(after_loss=False))

    def queue_all(self, *, after_loss: bool) -> None:
        """Look at every account. After a loss of data, a snapshot that covers the stream may still lack a change."""
        if after_loss:
            self._unacknowledged.forget_all()
        for account in self._accounts.values():
            if after_loss:
                account.distrust_snapshots_before(self._clocks.monotonic())
            account.note_unstored_until(NEVER)
            self._scheduler.add(account.id)
        self._dispatch()

    def watch_for_alerts(self, set_at: Mapping[str, float]) -> None:
        """Keep these accounts warm for their alerts, and no others. By id: the wall time when its newest was set."""
        for account in self._accounts.values():
            if account.alert_set_at != set_at.get(account.id):
                account.note_alerts(set_at.get(account.id))
                self._queue(account)

    async def wait_for_work_in_flight(self, timeout: float) -> None:
        await self._tasks.wait(timeout)

    async def stop(self, grace: float) -> None:
        """Start nothing more, and give what runs `grace` seconds to finish."""
        self._stopping = True
        if self._timer:
            self._timer.cancel()
        await self._tasks.wait(grace)
        self._tasks.cancel()

    async def _acknowledge(self, delivery: Delivery) -> None:
        self._unacknowledged.forget(delivery)
        await self._store.reply(delivery.ack_subject)

    def _hand_over(self, account_id: str) -> None:
        if account_id not in self._handing_over:
            self._handing_over.add(account_id)
            self._tasks.start(self._hand_over_events(account_id))

    async def _hand_over_events(self, account_id: str) -> None:
        """Tell the workers that have the account of its events, and then acknowledge them.

        If none has it now, nothing is lost: a worker looks at each of its accounts when it starts.
        """
        try:
            while True:
                held = self._unacknowledged.newest(account_id)
                if held is None:
                    return
                await self._peers.hand_over(account_id)
                await self._acknowledge(held)
        except NatsUnavailable as error:
            log.warning("An event could not be passed on to the other workers, so it will come again: %s", error)
        finally:
            self._handing_over.discard(account_id)

    def _on_handover(self, handover: Handover) -> None:
        account = self._accounts.get(handover.account_id)
        if account is None:
            return
        if handover.revision is not None:
            until = self._clocks.monotonic() + PEER_REQUEST_SECONDS
            account.note_asked_by_peer(RebuildRequest(handover.revision, until, handover.for_reader))
        self._scheduler.add(account.id, urgent=handover.for_reader)
        self._dispatch()

    async def _on_refresh(self, account: AccountState, body: bytes, reply_to: str) -> None:
        account.note_read(self._clocks.monotonic())
        if reply_to:
            self._tasks.start(self._responder.respond(account, body, reply_to))
        elif self._options.keep_warm and self._options.ttl:
            self._queue(account)

    def _queue(self, account: AccountState) -> None:
        self._scheduler.add(account.id, urgent=bool(account.reads))
        self._dispatch()

    def _dispatch(self) -> None:
        """Start every rebuild that is due and has a slot, and set the timer for the next."""
        if self._stopping:
            return
        for account_id in iter(self._scheduler.take, None):
            if account_id in self._accounts:
                self._tasks.start(self._rebuild(self._accounts[account_id]))
            else:
                self._scheduler.done(account_id)
        now = self._clocks.monotonic()
        wake_at = max(self._scheduler.next_wake(), now + SHORTEST_SLEEP)
        if wake_at < self._timer_due:
            if self._timer:
                self._timer.cancel()
            self._timer_due = wake_at
            self._timer = asyncio.get_running_loop().call_later(wake_at - now, self._on_timer)

    def _on_timer(self) -> None:
        # Rebuilds that are slow for want of CPU keep their slots. More at once would only make all of them time out.
        if self._clocks.monotonic() - self._timer_due < OVERLOADED_DELAY:
            self._scheduler.free_slow_slots()
        self._timer = None
        self._timer_due = math.inf
        self._dispatch()

    async def _rebuild(self, account: AccountState) -> None:
        try:
            again_at = await self._rebuilder.rebuild(account)
            if self._clocks.monotonic() >= account.unstored_until:
                account.note_nats(failed=False)
        except NatsUnavailable as error:
            log.warning("Rebuilds are waiting for NATS: %s", error)
            account.note_nats(failed=True)
            account.reads.answer(error)
            again_at = self._clocks.monotonic() + NATS_BACKOFF.pause(account.nats_failures)
        except Exception as error:
            log.exception("A rebuild hit a bug.", extra={"fields": {"account": account.id}})
            message = f"A rebuild hit a bug ({type(error).__name__}). The worker's log has the details."
            failure = Failure("backend_unavailable", message)
            account.note_failure(failure, self._clocks.monotonic(), BACKOFF.longest)
            account.reads.answer(failure)
            again_at = account.retry_at
        self._scheduler.done(account.id, again_at)
        self._dispatch()
        covered = self._unacknowledged.release(account.id, account.stored_freshness)
        if covered:
            await self._acknowledge(covered)
