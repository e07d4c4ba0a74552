"""Private records that workers share through NATS."""

import msgspec

from schemas.account_kind import AccountKind


class Lease(msgspec.Struct, frozen=True, kw_only=True):
    """Who is rebuilding an account, and what is left of its budget. Times are seconds since the epoch."""

    holder: str = ""
    until: float = 0
    revision: int = 0
    """The snapshot revision that the holder will replace. Writing the snapshot therefore ends the lease."""

    counted_at: float = 0
    used: float = 0
    """Calls that the budget had not yet earned back at `counted_at`."""
    used_background: float = 0
    """The same, for the smaller allowance of rebuilds that no reader waits for."""
    blocked_until: float = 0
    """The backend's Retry-After."""
    spent: tuple[tuple[float, int], ...] = ()
    """When calls were granted in the last minute, and how many, oldest first."""
    written_at: float = 0
    """If this lies in the future, the clock has been set back since."""


class CheckedCredentials(msgspec.Struct, frozen=True):
    """The backend accepted some credentials at `checked_at`, and said that they select this account."""

    account_id: str
    checked_at: float
    account_kind: AccountKind = "unknown"


class Handover(msgspec.Struct, frozen=True, array_like=True):
    """One worker asks the others to look at an account, because it lacks the account or cannot reach its backend."""

    worker: str
    number: int
    """Counts up in each worker, so that no two handovers are equal."""
    account_id: str
    revision: int | None = None
    """The revision of a snapshot that is to be replaced, even if it covers the stream."""
    for_reader: bool = False


class Handovers(msgspec.Struct, frozen=True):
    """The latest handovers of all workers, oldest first."""

    entries: tuple[Handover, ...] = ()
