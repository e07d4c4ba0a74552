"""What a watch yields, and the queue in which it waits for the watch's reader."""

import logging
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from foliocast_client._freshness import Now, Progress, is_from_the_future, seconds_left
from foliocast_client.structs import Snapshot

log = logging.getLogger("foliocast_client")

MAX_WAITING = 100
"""How many of one account's snapshots wait for a slow reader. Past that, the oldest is skipped."""


@dataclass(frozen=True, kw_only=True)
class Update:
    """News of one account: a new snapshot, or that its last one has gone stale."""

    snapshot: Snapshot
    stale: bool
    """Whether the snapshot was past its `fresh_until` when this was yielded."""
    previous: Snapshot | None
    """The snapshot of the account's previous update. It is `snapshot` itself if that has only gone stale."""


class _Received(NamedTuple):
    snapshot: Snapshot
    at: Now

    def is_stale(self, now: Now) -> bool:
        return seconds_left(self.snapshot.freshness, self.at, now) <= 0


@dataclass
class _Account:
    progress: Progress
    # Not yet taken, oldest first.
    waiting: deque[_Received] = field(default_factory=lambda: deque(maxlen=MAX_WAITING))
    last_taken: Snapshot | None = None


class UpdateQueue:
    """Turns what the bucket delivers, with its repeats and steps back, into updates. Accounts take turns."""

    def __init__(self) -> None:
        self._accounts: dict[str, _Account] = {}
        # Exactly the accounts that have a snapshot waiting, in the order of their turns.
        self._turns: deque[_Account] = deque()
        # By account: the last snapshot taken, for as long as the reader believes it to be fresh.
        self._believed_fresh: dict[str, _Received] = {}
        self._has_warned_of_clocks = False

    def put(self, snapshot: Snapshot, now: Now) -> bool:
        """False if the snapshot is no news."""
        account_id = snapshot.account.account_id
        account = self._accounts.get(account_id)
        if account is None:
            account = self._accounts[account_id] = _Account(Progress(snapshot.freshness))
        elif not account.progress.advance(snapshot.freshness, now):
            return False
        if is_from_the_future(snapshot.freshness.built_at, now) and not self._has_warned_of_clocks:
            self._has_warned_of_clocks = True
            log.warning("A snapshot of %r is from the future, and so counts as stale. Check the clocks.", account_id)
        if not account.waiting:
            self._turns.append(account)
        account.waiting.append(_Received(snapshot, now))
        return True

    def take(self, now: Now) -> Update | None:
        """The next snapshot that waits, if any does."""
        if not self._turns:
            return None
        account = self._turns.popleft()
        received = account.waiting.popleft()
        while account.waiting and received.is_stale(now):
            received = account.waiting.popleft()
        if account.waiting:
            self._turns.append(account)

        snapshot = received.snapshot
        update = Update(snapshot=snapshot, stale=received.is_stale(now), previous=account.last_taken)
        account.last_taken = snapshot
        if update.stale:
            self._believed_fresh.pop(snapshot.account.account_id, None)
        else:
            self._believed_fresh[snapshot.account.account_id] = received
        return update

    def take_gone_stale(self, now: Now) -> list[Update]:
        """An update for each snapshot that was taken fresh, is now stale, and has no successor waiting."""
        updates = []
        for account_id, received in list(self._believed_fresh.items()):
            if received.is_stale(now) and not self._accounts[account_id].waiting:
                del self._believed_fresh[account_id]
                updates.append(Update(snapshot=received.snapshot, stale=True, previous=received.snapshot))
        return updates
