"""Takes events and refresh requests, marks accounts due, and runs the rebuilds that the scheduler hands out."""

import asyncio
import logging
import math
import random
from functools import partial

from runtime.tasks import BackgroundTasks
from schemas.errors import Misconfigured, NatsUnavailable, printable
from schemas.rules.freshness import covers
from schemas.times import Clock
from snapshot_store import Store
from worker import metrics
from worker.acks import Delivery, UnacknowledgedEvents
from worker.identify import AccountIdentifier
from worker.options import AccountConfig, WorkerOptions
from worker.rebuild.rebuilder import Rebuilder
from worker.refresh import RefreshResponder
from worker.scheduler import Scheduler
from worker.state import AccountState

log = logging.getLogger(__name__)

NATS_RETRY = 0.5
PAUSE_AFTER_A_BUG = 10.0
MAX_HELD_FOR_UNKNOWN = 500
"""Events held for accounts that may yet turn out to be ours. More would use up the consumer's limit."""
SHORTEST_SLEEP = 0.001
LONGEST_SLEEP = 1.0
"""The scheduler is asked at least this often, since the wall clock can jump and a laptop can sleep."""


class Engine:
    """The worker without its connections. The simulation runs this same class."""

    def __init__(self, store: Store, options: WorkerOptions, clock: Clock, jitter: random.Random) -> None:
        self._store = store
        self._options = options
        self._clock = clock
        self._jitter = jitter
        self._identifier = AccountIdentifier(options.timeout, clock, jitter)
        self._rebuilder = Rebuilder(store, clock, jitter)
        self._responder = RefreshResponder(store, clock, self._queue)
        self._scheduler = Scheduler(clock)
        self._unacknowledged = UnacknowledgedEvents()
        # The accounts whose backends have said which they are, by id. None is ever removed.
        self._accounts: dict[str, AccountState] = {}
        # How many accounts are still to be identified. While there are any, an unknown id may yet be ours.
        self._unidentified = 0
        # The rebuilds and the answers to refresh requests that are in flight.
        self._tasks = BackgroundTasks()
        # Calls `_dispatch` when the scheduler next has an account due. None if it has never had one.
        self._timer: asyncio.TimerHandle | None = None
        # Once set, no rebuild starts.
        self._stopping = False

    @property
    def failing_accounts(self) -> int:
        """How many are not identified, or failed their last rebuild."""
        return self._unidentified + sum(account.failure is not None for account in self._accounts.values())

    async def add_account(self, config: AccountConfig) -> str:
        """Learn the account's id, however long its backend fails, and serve it from then on. Returns the id."""
        self._unidentified += 1
        checked = await self._identifier.identify(config)
        duplicate = self._accounts.get(checked.account_id)
        if duplicate:
            raise Misconfigured(
                f"{duplicate.config.label} and {config.label} are both the account {printable(duplicate.id)!r}. "
                "Remove one, or give it a FOLIOCAST_NAMESPACE of its own."
            )
        account = AccountState(checked.account_id, config, self._options)
        # Nobody may have heard the account's events while no worker ran, so an expired snapshot is replaced now.
        account.distrust_snapshots_before(checked.checked_at - self._options.ttl)
        self._accounts[account.id] = account
        self._unidentified -= 1
        await self._store.serve_refresh(account.id, partial(self._on_refresh, account))
        self._queue(account)
        self._tasks.start(self._rebuilder.share_credential_check(account, checked.checked_at))
        return account.id

    async def on_event(self, delivery: Delivery) -> None:
        account = self._accounts.get(delivery.account_id)
        metrics.note_event(own=account is not None)
        if self._needs_no_rebuild(account, delivery) or self._unacknowledged.has_newer(delivery):
            self._unacknowledged.forget(delivery)
            await self._acknowledge(delivery)
            return
        replaced = self._unacknowledged.hold(delivery)
        if account:
            self._queue(account)
        if replaced:
            await self._acknowledge(replaced)

    def queue_all(self, *, after_loss: bool) -> None:
        """Look at every account. After a loss of data, a snapshot that covers the stream may still lack a change."""
        for account in self._accounts.values():
            if after_loss:
                account.distrust_snapshots_before(self._clock())
            self._scheduler.add(account.id)
        self._dispatch()

    async def wait_for_work_in_flight(self, timeout: float) -> None:
        await self._tasks.wait(timeout)

    async def stop(self, grace: float) -> None:
        """Start nothing more, and give what runs `grace` seconds to finish."""
        self._stopping = True
        if self._timer:
            self._timer.cancel()
        await self._tasks.wait(grace)
        self._tasks.cancel()

    def _needs_no_rebuild(self, account: AccountState | None, delivery: Delivery) -> bool:
        if account is None:
            return self._unidentified == 0 or len(self._unacknowledged) >= MAX_HELD_FOR_UNKNOWN
        return account.stored_freshness is not None and covers(account.stored_freshness, delivery.event)

    async def _acknowledge(self, delivery: Delivery) -> None:
        await self._store.reply(delivery.ack_subject)

    async def _on_refresh(self, account: AccountState, body: bytes, reply_to: str) -> None:
        account.note_read(self._clock())
        if reply_to:
            self._tasks.start(self._responder.respond(account, body, reply_to))
        elif self._options.keep_warm and self._options.ttl:
            self._queue(account)

    def _queue(self, account: AccountState) -> None:
        self._scheduler.add(account.id, urgent=bool(account.waiting_reads))
        self._dispatch()

    def _dispatch(self) -> None:
        """Start every rebuild that is due and has a slot, and set the timer for the next."""
        if self._stopping:
            return
        for account_id in iter(self._scheduler.take, None):
            self._tasks.start(self._rebuild(self._accounts[account_id]))
        if self._timer:
            self._timer.cancel()
        wake_at = self._scheduler.next_wake()
        if wake_at < math.inf:
            delay = min(max(wake_at - self._clock(), SHORTEST_SLEEP), LONGEST_SLEEP)
            self._timer = asyncio.get_running_loop().call_later(delay, self._dispatch)

    async def _rebuild(self, account: AccountState) -> None:
        try:
            again_at = await self._rebuilder.rebuild(account)
        except NatsUnavailable as error:
            log.warning("Rebuilds are waiting for NATS: %s", error)
            again_at = self._clock() + NATS_RETRY
        except Exception:
            log.exception("A rebuild hit a bug.", extra={"fields": {"account": account.id}})
            again_at = self._clock() + PAUSE_AFTER_A_BUG * self._jitter.uniform(0.5, 1)
        self._scheduler.done(account.id, again_at)
        self._dispatch()
        covered = self._unacknowledged.release(account.id, account.stored_freshness)
        if covered:
            await self._acknowledge(covered)
