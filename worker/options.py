"""What a worker is told when it starts."""

from dataclasses import dataclass, field
from pathlib import Path

from backends.protocol import Backend
from portfolio.own_rules import OwnRules
from runtime.notifier import NotifyUrl


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    """The settings that all of a worker's accounts share. Times are seconds."""

    ttl: float = 10
    """How long a snapshot stays fresh."""
    keep_warm: float = 120
    """For how long after a read the account is rebuilt ahead of each expiry. 0 is never, and infinity always."""
    timeout: float = 10
    """How long a refresh request may take."""
    lists_may_lag: bool = True
    """Whether a backend's history may show a fill sooner or later than its positions do."""
    backend_has_own_clock: bool = False
    """Whether the history is dated by each snapshot's `as_of`, as in a sandbox, and not by the real time."""
    shows_held_orders: bool = False
    """Whether snapshots show what only the gate knows. Its bucket exists only where there is a database."""
    notify: tuple[NotifyUrl, ...] = ()
    """Who is told of an alert that fires, and of an order that waits for approval."""
    stack_hold: Path | None = None
    """In the embedded stack's worker, the file that keeps the stack up while alerts need it."""


@dataclass(frozen=True, eq=False)
class AccountConfig:
    """An account as the settings give it, before its backend has said which it is."""

    backend: Backend
    rate_limit: float
    """The backend's limit, in requests a minute. 0 is none."""
    label: str
    """How messages name the account until its id is known."""
    backend_may_state_limit: bool = False
    """Whether `rate_limit` is only a default, which the backend's own word overrides."""
    own_rules: OwnRules = field(default_factory=OwnRules)
    """For its orders. A worker only stores them, for the gateways to keep to."""

    @property
    def limit_in_force(self) -> float:
        stated = self.backend.server.rate_limit
        if self.backend_may_state_limit and stated is not None:
            return stated
        return self.rate_limit
