"""Private records that workers share through NATS."""

import msgspec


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


class CheckedCredentials(msgspec.Struct, frozen=True):
    """The backend accepted some credentials at `checked_at`, and said that they select this account."""

    account_id: str
    checked_at: float
