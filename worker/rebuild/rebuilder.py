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
from worker.rebuild.lease import Deferred, RebuildLeases
from worker.rebuild.look import Look, look_at
from worker.state import AccountState, Cause, HandedOver

BACKOFF = Backoff(first=0.5, longest=10)
READER_BACKOFF = 0.25
"""A reader may ask a failing backend again this soon; rebuilds that nobody waits for back off further."""
TOO_LARGE_PAUSE = 30.0
SHARE_CREDENTIAL_CHECK_EVERY = 10.0

PERHAPS_ONLY_HERE = ("backend_unavailable", "unauthorized", "bad_backend_reply")
"""Failures that may lie in this worker's network or settings, so that another worker could succeed."""
PEER_WAIT = 0.75
"""How long the other workers get to notice a handover and take the lease."""
LOOK_FOR_PEER_EVERY = 0.05
PEERS_FIRST_FOR = 30.0
"""After another worker has succeeded where this one failed, for how long this one spends no budget on trying first."""

NOTHING_DUE = math.inf


class Rebuilder:
    """Brings one account's stored snapshot up to date, and answers the reads that wait for it."""

    def __init__(self, store: Store, peers: Peers, clocks: Clocks, jitter: random.Random, worker_name: str) -> None:
        self._store = store
        self._peers = peers
        self._clocks = clocks
        self._jitter = jitter
        self._leases = RebuildLeases(store, clocks, worker_name)
        self._builder = SnapshotBuilder(store, self._leases, clocks)

    async def rebuild(self, account: AccountState) -> float:
        """Do what the account needs now. Returns when to look at it again, by the monotonic clock.

        Raises `NatsUnavailable`.
        """
        if self._resting(account):
            return account.retry_at
        look, lease = await together(look_at(account, self._store, self._clocks), self._leases.read(account))
        now = self._clocks.now()
        _take_in(account, look, now)
        demand = account.demand(look.stored, look.last_event, now)
        if demand is None:
            return NOTHING_DUE
        if demand.due > now.monotonic:
            return demand.due
        if self._peer_may_deliver(account, look.stored.revision, lease):
            return now.monotonic + LOOK_FOR_PEER_EVERY

        retry_at = _pause_after_failure(account)
        if retry_at > now.monotonic:
            return retry_at
        if self._peers_go_first(account, look.stored.revision):
            return await self._let_peers_try(account, look.stored.revision, lease)
        claim = await self._leases.claim(account, lease, look.stored.revision)
        if isinstance(claim, Deferred):
            return claim.retry_at
        return await self._replace(account, demand.cause, look)

    async def share_credential_check(self, account: AccountState, checked_at: float) -> None:
        """Say that the credentials worked, which spares each gateway that has the same ones a call of its own."""
        now = self._clocks.monotonic()
        if now - account.credentials_shared_at < SHARE_CREDENTIAL_CHECK_EVERY:
            return
        checked = CheckedCredentials(account.id, checked_at)
        with contextlib.suppress(NatsUnavailable):
            await self._store.write_checked_credentials(account.config.backend.fingerprint, checked)
            account.note_credentials_shared(now)

    def _resting(self, account: AccountState) -> bool:
        """Whether the account is left alone after a failure. Reads that no try could help get the failure at once."""
        failure = account.failure
        left = account.retry_at - self._clocks.monotonic()
        if failure is None or left <= 0:
            return False
        if failure.code == "rate_limited":
            account.reads.answer(Failure(failure.code, str(failure), retry_after_s=left))
        elif failure.code == "unsupported":
            account.reads.answer(failure)
        return not account.reads

    def _peer_may_deliver(self, account: AccountState, revision: int, lease: Stored[Lease]) -> bool:
        """Whether this worker has handed the snapshot over, and another has had no time yet or is at work on it."""
        asked = account.asked_of_peers
        if asked is None or asked.revision != revision:
            return False
        return self._clocks.monotonic() < asked.until or self._leases.held_by_another(lease, revision)

    def _peers_go_first(self, account: AccountState, revision: int) -> bool:
        now = self._clocks.monotonic()
        if now >= account.peers_first_until or account.peer_request(revision, now):
            return False
        already_asked = account.asked_of_peers is not None and account.asked_of_peers.revision == revision
        return not already_asked

    async def _let_peers_try(self, account: AccountState, revision: int, lease: Stored[Lease]) -> float:
        # They share the budget, so they are asked only once it allows them to begin.
        obstacle = self._leases.obstacle(account, lease, revision)
        if obstacle:
            return obstacle.retry_at
        await self._hand_over(account, revision)
        return self._clocks.monotonic() + LOOK_FOR_PEER_EVERY

    async def _hand_over(self, account: AccountState, revision: int) -> None:
        await self._peers.hand_over(account.id, revision=revision, for_reader=bool(account.reads))
        account.note_asked_of_peers(HandedOver(revision, until=self._clocks.monotonic() + PEER_WAIT))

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
            raise

        self._answer_from_build(account, snapshot, stored=True)
        account.note_success()
        report("written" if written else "conflict")
        if not written:
            return self._clocks.monotonic()
        metrics.note_snapshot(snapshot, account.stored_freshness, self._clocks.wall())
        account.note_stored(snapshot)
        await self.share_credential_check(account, snapshot.freshness.built_at.timestamp())
        # A later event or handover has queued the account by itself, so only timers and waiting reads matter here.
        unknown_revision = Stored(-1, snapshot)
        demand = account.demand(unknown_revision, last_covered_event(snapshot.freshness), self._clocks.now())
        return demand.due if demand else NOTHING_DUE

    def _answer_from_build(self, account: AccountState, snapshot: Snapshot, *, stored: bool) -> None:
        now = self._clocks.now()

        def satisfied(read: WaitingRead) -> bool:
            if read.must_store and not stored:
                return False
            # Calls that began after the read did show every change before it, whatever became of stream or clock.
            if read.began <= account.calls_began:
                return True
            clock_was_set_back = snapshot.freshness.built_at.timestamp() > now.wall_of(account.calls_began) + 0.1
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
        peers_may_help = failure.code in PERHAPS_ONLY_HERE
        account.reads.answer(failure, only=lambda read: not peers_may_help or read.deadline < now + 2 * PEER_WAIT)
        try:
            await self._leases.release_after_failure(account, failure)
            is_news = account.failures_in_a_row == 1 and not was_handed_over
            if peers_may_help and (account.reads or is_news):
                await self._hand_over(account, revision)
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
    if account.failure and _peer_has_succeeded(account, look.stored.revision, snapshot, now):
        if account.failure.code in PERHAPS_ONLY_HERE:
            account.note_success(peers_first_until=now.monotonic + PEERS_FIRST_FOR)
        else:
            account.note_success()
    is_current = covers(freshness, look.last_event)

    def satisfied(read: WaitingRead) -> bool:
        requirement = read.requirement(now)
        # A snapshot that covers an event which was asked for after the read began shows all that the read must see.
        # Without that rule, a read whose own event NATS has since lost could never be answered from the bucket.
        if is_current and read.began < look.began:
            return requirement.within_ttl(freshness)
        return requirement.met_by(freshness)

    account.reads.answer(snapshot, only=satisfied)


def _peer_has_succeeded(account: AccountState, revision: int, snapshot: Snapshot, now: Now) -> bool:
    asked = account.asked_of_peers
    if asked and asked.until > account.failed_at and asked.revision != revision:
        return True
    return snapshot.freshness.built_at.timestamp() > now.wall_of(account.failed_at)


def _pause_after_failure(account: AccountState) -> float:
    """No other worker has stepped in. Tell the reads that the failed try was for, and say when the next may start."""
    if account.failure is None:
        return -math.inf
    if account.failure.code in PERHAPS_ONLY_HERE:
        account.reads.answer(account.failure, only=lambda read: read.began <= account.failed_at)
    if account.reads:
        return min(account.retry_at, account.failed_at + READER_BACKOFF)
    return account.retry_at
