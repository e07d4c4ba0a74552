"""One rebuild: look at NATS, and if the stored snapshot will not do, build another and replace it."""

import contextlib
import math
import random

from runtime.backoff import Backoff
from runtime.clocks import Clocks, Now
from runtime.tasks import together
from schemas.errors import Failure, NatsUnavailable
from schemas.leases import CheckedCredentials, Lease
from schemas.rules.freshness import covers, last_covered_event
from schemas.snapshot import Snapshot
from snapshot_store import SnapshotTooLarge, Store, Stored
from worker import metrics
from worker.peers import Peers
from worker.reads import WaitingRead
from worker.rebuild.builder import SnapshotBuilder
from worker.rebuild.fallback import PEER_WAIT, PeerFallback, peers_may_help
from worker.rebuild.lease import Deferred, RebuildLeases
from worker.rebuild.look import Look, look_at
from worker.state import AT_ONCE, NEVER, AccountState, Cause

BACKOFF = Backoff(first=0.5, longest=10)
READER_BACKOFF = 0.25
"""A reader may ask a failing backend again this soon; rebuilds that nobody waits for back off further."""
TOO_LARGE_PAUSE = 30.0
SHARE_CREDENTIAL_CHECK_EVERY = 10.0

UNSTORED_BACKOFF = Backoff(first=0.5, longest=30)
LOOK_FOR_PEER_EVERY = 0.05
CLOCK_JITTER = 0.1
"""The two clocks are not read at the same instant. A greater difference between them is a step of the wall clock."""

NOTHING_DUE = math.inf


class Rebuilder:
    """Brings one account's stored snapshot up to date, and answers the reads that wait for it."""

    def __init__(self, store: Store, peers: Peers, clocks: Clocks, jitter: random.Random, worker_name: str) -> None:
        self._store = store
        self._clocks = clocks
        self._jitter = jitter
        self._leases = RebuildLeases(store, clocks, worker_name)
        self._fallback = PeerFallback(peers, self._leases, clocks)
        self._builder = SnapshotBuilder(store, self._leases, clocks)

    async def rebuild(self, account: AccountState) -> float:
        """Do what the account needs now. Returns when to look at it again, by the monotonic clock.

        Raises `NatsUnavailable`.
        """
        now = self._clocks.now()
        _fail_reads_that_no_try_can_help(account, now.monotonic)
        rest_until = max(account.retry_at if account.failure else NEVER, account.unstored_until)
        if now.monotonic < rest_until and not account.reads:
            return rest_until

        look, lease = await together(look_at(account, self._store, self._clocks), self._leases.read(account))
        now = self._clocks.now()
        revision = look.stored.revision
        self._fallback.note_if_peer_delivered(account, revision)
        _take_in(account, look, now)
        demand = account.demand(look.stored.value, revision, look.last_event, now)
        if demand is None:
            return NOTHING_DUE
        if demand.due > now.monotonic:
            return demand.due
        if self._fallback.peer_may_deliver(account, revision, lease):
            return now.monotonic + LOOK_FOR_PEER_EVERY

        _fail_reads_of_the_last_try(account)
        if _next_try_at(account) > now.monotonic:
            return _next_try_at(account)
        if self._fallback.peers_go_first(account, revision):
            return await self._let_peers_try(account, revision, lease)
        claim = await self._leases.claim(account, lease, revision)
        if isinstance(claim, Deferred):
            return claim.retry_at
        return await self._replace(account, demand.cause, look)

    async def share_credential_check(self, account: AccountState, checked_at: float) -> None:
        """Say that the credentials worked, which spares each gateway that has the same ones a call of its own."""
        now = self._clocks.monotonic()
        if now - account.credentials_shared_at < SHARE_CREDENTIAL_CHECK_EVERY:
            return
        checked = CheckedCredentials(account.id, checked_at, account.config.backend.server.account_kind)
        with contextlib.suppress(NatsUnavailable):
            await self._store.write_checked_credentials(account.config.backend.fingerprint, checked)
            account.note_credentials_shared(now)

    async def _let_peers_try(self, account: AccountState, revision: int, lease: Stored[Lease]) -> float:
        # They share the budget, so they are asked only once it allows them to begin.
        obstacle = self._leases.obstacle(account, lease, revision)
        if obstacle:
            return obstacle.retry_at
        await self._fallback.ask_peers(account, revision)
        return self._clocks.monotonic() + LOOK_FOR_PEER_EVERY

    async def _replace(self, account: AccountState, cause: Cause, look: Look) -> float:
        """Build a snapshot, and write it unless another worker has replaced the stored one first."""
        started = self._clocks.monotonic()

        def report(outcome: str, failure: Failure | None = None) -> None:
            metrics.note_rebuild(account.id, cause, outcome, self._clocks.monotonic() - started, failure)

        try:
            snapshot = await self._builder.build(account, look.stored, look.last_event)
        except Failure as failure:
            report(failure.code, failure)
            return await self._fail(account, failure, look.stored.revision)
        try:
            written = await self._store.write(snapshot, look.stored.revision)
        except SnapshotTooLarge as error:
            too_large = Failure("unsupported", str(error))
            report("too_large", too_large)
            return await self._fail(account, too_large, look.stored.revision)
        except NatsUnavailable:
            self._answer_from_build(account, snapshot, stored=False)
            account.note_unstored_until(self._clocks.monotonic() + UNSTORED_BACKOFF.pause(account.nats_failures + 1))
            raise

        self._answer_from_build(account, snapshot, stored=True)
        account.note_success()
        account.note_unstored_until(NEVER)
        report("written" if written else "conflict")
        if not written:
            return self._clocks.monotonic()
        metrics.note_snapshot(snapshot, account.stored_freshness, self._clocks.wall())
        account.note_stored(snapshot)
        await self.share_credential_check(account, snapshot.freshness.built_at.timestamp())
        # A later event or handover has queued the account by itself, so only timers and waiting reads matter here.
        demand = account.demand(snapshot, None, last_covered_event(snapshot.freshness), self._clocks.now())
        return demand.due if demand else NOTHING_DUE

    def _answer_from_build(self, account: AccountState, snapshot: Snapshot, *, stored: bool) -> None:
        now = self._clocks.now()

        def satisfied(read: WaitingRead) -> bool:
            if read.must_store and not stored:
                return False
            # Calls that began after the read did show every change before it, whatever became of stream or clock.
            if read.began <= account.calls_began:
                return True
            clock_was_set_back = (
                snapshot.freshness.built_at.timestamp() > now.wall_of(account.calls_began) + CLOCK_JITTER
            )
            return not clock_was_set_back and read.requirement(now).met_by(snapshot.freshness)

        account.reads.answer(snapshot, only=satisfied)

    async def _fail(self, account: AccountState, failure: Failure, revision: int) -> float:
        """Rest the account, and let another worker try. Returns when to look again."""
        if failure.code == "unsupported":
            pause = TOO_LARGE_PAUSE
        else:
            pause = failure.retry_after_s or BACKOFF.jittered(account.failures_in_a_row + 1, self._jitter)
        now = self._clocks.monotonic()
        was_handed_over = account.peer_request(revision, now) is not None
        account.note_failure(failure, now, pause)
        account.reads.answer(
            failure, only=lambda read: not peers_may_help(failure) or read.deadline < now + 2 * PEER_WAIT
        )
        try:
            await self._leases.release_after_failure(account, failure)
            is_news = account.failures_in_a_row == 1 and not was_handed_over
            if peers_may_help(failure) and (account.reads or is_news):
                await self._fallback.ask_peers(account, revision)
        except NatsUnavailable:
            account.reads.answer(failure)
            raise
        return now + LOOK_FOR_PEER_EVERY if account.reads else account.retry_at


def _take_in(account: AccountState, look: Look, now: Now) -> None:
    """Note what the bucket holds, and answer the reads that it satisfies."""
    snapshot = look.stored.value
    account.note_stored(snapshot)
    if snapshot is None:
        return
    freshness = snapshot.freshness
    if account.failure and freshness.built_at.timestamp() > now.wall_of(account.failed_at):
        account.note_success()  # another worker has succeeded since this one failed
    is_current = covers(freshness, look.last_event)

    def satisfied(read: WaitingRead) -> bool:
        requirement = read.requirement(now)
        # A snapshot that covers an event which was asked for after the read began shows all that the read must see.
        # Without that rule, a read whose own event NATS has since lost could never be answered from the bucket.
        if is_current and read.began < look.began:
            return requirement.within_ttl(freshness)
        return requirement.met_by(freshness)

    account.reads.answer(snapshot, only=satisfied)


def _fail_reads_that_no_try_can_help(account: AccountState, now: float) -> None:
    failure = account.failure
    if failure is None or account.retry_at <= now:
        return
    if failure.code == "rate_limited":
        account.reads.answer(Failure(failure.code, str(failure), retry_after_s=account.retry_at - now))
    elif failure.code == "unsupported":
        account.reads.answer(failure)


def _fail_reads_of_the_last_try(account: AccountState) -> None:
    """They were kept waiting for another worker, and none has stepped in."""
    if account.failure and peers_may_help(account.failure):
        account.reads.answer(account.failure, only=lambda read: read.began <= account.failed_at)


def _next_try_at(account: AccountState) -> float:
    if account.failure is None:
        return AT_ONCE
    if account.reads:
        return min(account.retry_at, account.failed_at + READER_BACKOFF)
    return account.retry_at
