"""Which delivered events a worker leaves unacknowledged. It does no I/O.

An event stays unacknowledged until a stored snapshot covers it, so that NATS hands it to another worker if this one
dies. Only each account's newest is kept: a snapshot that covers it covers the older ones too, and an account whose
backend is down then cannot use up the consumer's allowance of unacknowledged events.

Events are ordered by sequence alone, because the server's clock may be set back between two of them.
"""

from typing import NamedTuple

from schemas.events import EventMark
from schemas.snapshot import Freshness

MOST_REDELIVERED = 500
"""NATS delivers a held event again every few seconds. With more than these, that would take the rebuilds' CPU."""


class Delivery(NamedTuple):
    """One delivery of an event. The same event may be delivered again, with another `ack_subject`."""

    account_id: str
    event: EventMark
    ack_subject: str


class UnacknowledgedEvents:
    """Each account's newest event that no stored snapshot is known to cover."""

    def __init__(self) -> None:
        self._newest: dict[str, Delivery] = {}

    def newest(self, account_id: str) -> Delivery | None:
        return self._newest.get(account_id)

    def to_extend(self) -> list[Delivery]:
        """Those that NATS should be told to wait for: none, unless there are too many to be delivered again."""
        return list(self._newest.values()) if len(self._newest) > MOST_REDELIVERED else []

    def hold(self, delivery: Delivery) -> Delivery | None:
        """Keep the newer of this event and the account's held one. Returns the older, to be acknowledged."""
        held = self._newest.get(delivery.account_id)
        if held and held.event.seq > delivery.event.seq:
            return delivery
        self._newest[delivery.account_id] = delivery
        if held is None or held.event == delivery.event:
            return None  # acknowledging an earlier delivery of the same event would acknowledge this one too
        return held

    def forget(self, delivery: Delivery) -> None:
        """This delivery is being acknowledged, and with it any earlier delivery of the same event."""
        held = self._newest.get(delivery.account_id)
        if held and held.event == delivery.event:
            del self._newest[delivery.account_id]

    def forget_all(self) -> None:
        """NATS has lost data, and its sequences may start again. An event that it still has will be delivered anew."""
        self._newest.clear()

    def release(self, account_id: str, stored: Freshness | None) -> Delivery | None:
        """The held event, to be acknowledged, if the stored snapshot was built after it or a later one."""
        held = self._newest.get(account_id)
        if held and stored and stored.event_seq >= held.event.seq:
            return self._newest.pop(account_id)
        return None
