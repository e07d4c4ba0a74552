"""Letting another worker rebuild an account whose backend this one cannot reach.

1. A rebuild fails, perhaps only here. The worker asks the others to replace that revision of the snapshot, and keeps
   its readers waiting while one of them may be doing so.
2. If none does, the readers get the failure.
3. If one does, the readers get its snapshot. For a while this worker then asks the others first, because its own tries
   would only spend the budget that they share. It tries itself when they do not answer.
"""

from runtime.clocks import Clocks
from schemas.errors import Failure
from schemas.leases import Lease
from snapshot_store import Stored
from worker.peers import Peers
from worker.rebuild.lease import RebuildLeases
from worker.state import AccountState, RebuildRequest

PERHAPS_ONLY_HERE = ("backend_unavailable", "unauthorized", "bad_backend_reply", "rejected")
"""Failures that may lie in this worker's network or settings."""
PEER_WAIT = 0.75
"""How long the other workers get to notice a handover and take the lease."""
PEERS_FIRST_FOR = 30.0


def peers_may_help(failure: Failure) -> bool:
    return failure.code in PERHAPS_ONLY_HERE


class PeerFallback:
    """The steps above. Each `revision` is that of the snapshot in the bucket."""

    def __init__(self, peers: Peers, leases: RebuildLeases, clocks: Clocks) -> None:
        self._peers = peers
        self._leases = leases
        self._clocks = clocks

    async def ask_peers(self, account: AccountState, revision: int) -> None:
        await self._peers.hand_over(account.id, revision=revision, for_reader=bool(account.reads))
        account.note_asked_of_peers(RebuildRequest(revision, until=self._clocks.monotonic() + PEER_WAIT))

    def peer_may_deliver(self, account: AccountState, revision: int, lease: Stored[Lease]) -> bool:
        """Whether the others were asked, and have had no time yet or are at work."""
        asked = account.asked_of_peers
        if asked is None or asked.revision != revision:
            return False
        return self._clocks.monotonic() < asked.until or self._leases.held_by_another(lease, revision)

    def note_if_peer_delivered(self, account: AccountState, revision: int) -> None:
        asked = account.asked_of_peers
        asked_after_failure = account.failure and asked and asked.until > account.failed_at
        if asked and asked_after_failure and asked.revision != revision:
            account.note_success(peers_first_until=self._clocks.monotonic() + PEERS_FIRST_FOR)

    def peers_go_first(self, account: AccountState, revision: int) -> bool:
        now = self._clocks.monotonic()
        if now >= account.peers_first_until or account.peer_request(revision, now):
            return False
        already_asked = account.asked_of_peers is not None and account.asked_of_peers.revision == revision
        return not already_asked
