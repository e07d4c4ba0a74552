"""Whether a worker's snapshot was built from the backend that this process uses.

Workers and gateways meet by namespace and account id, and two backends can each have an account of the same id.
"""

import logging
import math
from typing import NamedTuple

from backends.origin import origin_of, same_backend
from backends.protocol import Backend
from runtime.clocks import Clocks, Now
from schemas.rules.verifying import same_holdings
from schemas.snapshot import Snapshot

log = logging.getLogger(__name__)

ADVICE = "Give each backend a FOLIOCAST_NAMESPACE of its own."


class _Agreement(NamedTuple):
    """A worker's snapshot, and when a direct read was found to show the same."""

    snapshot: Snapshot
    at: Now


class OriginCheck:
    """Trusts a snapshot if the two backends give the same id, or have the same address.

    Failing both, it compares the snapshot with a direct read. Two idle accounts can look alike, so one agreement holds
    only for the TTL. Once the same change has shown at both addresses, they are known to be one backend.
    """

    def __init__(self, backend: Backend, ttl: float, clocks: Clocks) -> None:
        self._backend = backend
        self._ttl = ttl
        self._clocks = clocks
        self._proven: set[str] = set()
        self._agreement: _Agreement | None = None
        self._disagreements = 0

    def trusts(self, snapshot: Snapshot) -> bool:
        return self._trusts(snapshot, within=self._ttl)

    def has_ever_trusted(self, snapshot: Snapshot) -> bool:
        """For a stale answer, which says how old it is, and is given when no direct read can be made."""
        return self._trusts(snapshot, within=math.inf)

    def has_evidence_against(self, snapshot: Snapshot) -> bool:
        return self.is_known_foreign(snapshot) or (self._disagreements > 0 and not self.trusts(snapshot))

    def _trusts(self, snapshot: Snapshot, *, within: float) -> bool:
        origin = snapshot.freshness.origin
        if origin is None:
            return True  # a worker of the first release does not say
        same = same_backend(origin, origin_of(self._backend.server))
        if same is not None:
            return same
        return origin in self._proven or self._agreement_holds(snapshot, within)

    def is_known_foreign(self, snapshot: Snapshot) -> bool:
        origin = snapshot.freshness.origin
        return origin is not None and same_backend(origin, origin_of(self._backend.server)) is False

    def compare(self, snapshot: Snapshot, direct: Snapshot) -> None:
        """Learn from a direct read that was made because `snapshot` was not trusted."""
        if self.is_known_foreign(snapshot):
            warn_of_other_backend(snapshot)
            return
        origin = snapshot.freshness.origin
        if origin is None or not same_holdings(snapshot, direct):
            self._agreement = None
            self._disagreements += 1
            if self._disagreements > 1:  # a single one may only mean that a trade fell between the two
                warn_of_other_backend(snapshot)
            return
        earlier = self._agreement.snapshot if self._agreement else None
        if earlier and earlier.freshness.origin == origin and not same_holdings(earlier, snapshot):
            self._proven.add(origin)
        self._agreement = _Agreement(snapshot, self._clocks.now())
        self._disagreements = 0

    def _agreement_holds(self, snapshot: Snapshot, within: float) -> bool:
        if self._agreement is None:
            return False
        agreed = self._agreement.snapshot
        return (
            self._clocks.age(self._agreement.at) <= within
            and agreed.freshness.origin == snapshot.freshness.origin
            and agreed.freshness.event_time == snapshot.freshness.event_time
            and (agreed is snapshot or same_holdings(agreed, snapshot))
        )


def warn_of_other_backend(snapshot: Snapshot) -> None:
    log.warning(
        "The workers build this account from another backend, so each read calls the backend directly. %s",
        ADVICE,
        extra={"fields": {"account": snapshot.account.account_id}},
    )
