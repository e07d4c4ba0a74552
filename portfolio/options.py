"""The settings of the service layer."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ServiceOptions:
    """How reads, trades and market data behave. Times are seconds."""

    ttl: float = 10
    """The oldest snapshot that may answer a read."""
    timeout: float = 10
    """How long one call may take in all."""
    stale_if_error: float = 0
    """The oldest snapshot that may answer, labelled stale, while the backend fails. 0 allows none."""
    max_positions: int = 200
    """How many positions one answer holds. 0 is no limit."""
    read_only: bool = False
    quote_ttl: float = 5
    chain_ttl: float = 10
    pulse_ttl: float = 15
    notifies: tuple[str, ...] = ()
    """The digest of each URL in this process's FOLIOCAST_NOTIFY. Only workers send to them."""
