"""Which delivered events a worker leaves unacknowledged. It does no I/O.

An event stays unacknowledged until a stored snapshot covers it, so that NATS hands it to another worker if this one
dies. Only each account's newest is kept: a snapshot that covers it covers the older ones too, and an account whose
backend is down then cannot use up the consumer's allowance of unacknowledged events.
"""

from typing import NamedTuple

from schemas.events import EventMark
from schemas.rules.freshness import covers
from schemas.snapshot import Freshness


class Delivery(NamedTuple):
    """One delivery of an event. The same event may be delivered again, with another `ack_subject`."""

    account_id: str
    event: EventMark
    ack_subject: str


class UnacknowledgedEvents:
    """Each account's newest event that no stored snapshot is known to cover."""

    def __init__(self) -> None:
        self._newest: dict[str, Delivery] = {}

    def __len__(self) -> int:
        return len(self._newest)

    def has_newer(self, delivery: Delivery) -> bool:
        # Times are compared, not sequences, which start again when NATS loses data.
        held = self._newest.get(delivery.account_id)
        return held is not None and held.event.time > delivery.event.time

    def hold(self, delivery: Delivery) -> Delivery | None:
        """Keep this as the account's newest. Returns the older event that it replaces, to be acknowledged."""
        replaced = self._newest.get(delivery.account_id)
        self._newest[delivery.account_id] = delivery
        if replaced is None or replaced.event == delivery.event:
            return None  # acknowledging an earlier delivery of the same event would acknowledge this one too
        return replaced

    def forget(self, delivery: Delivery) -> None:
        """This delivery is being acknowledged, and with it any earlier delivery of the same event."""
        held = self._newest.get(delivery.account_id)
        if held and held.event == delivery.event:
            del self._newest[delivery.account_id]

    def release(self, account_id: str, stored: Freshness | None) -> Delivery | None:
        """The held event, to be acknowledged, if the stored snapshot covers it."""
        held = self._newest.get(account_id)
        if held and stored and covers(stored, held.event):
            return self._newest.pop(account_id)
        return None
