"""An order as the gate keeps it in the database.

planned ──► awaiting_approval ◄──► approved
   │                │                 │
   │                └──► denied       │
   └──────────► sending ◄─────────────┘
                   └──► working ──► executed, partially_filled, cancelled, rejected or replaced

One that has not been sent can also be cancelled, or lapse. These structs are a stored format: only add to them.
"""

from datetime import timedelta
from decimal import Decimal
from typing import Literal, NamedTuple

from schemas.orders import Order
from schemas.rules.announcements import Announcement
from schemas.times import UtcTime
from schemas.trading import Cancellation, Execution, OrderProgress, Outcome, Plan
from schemas.wire import CheckedStruct

OrderState = Literal[
    "planned",
    "awaiting_approval",
    "approved",
    "denied",
    "sending",
    "working",
    "executed",
    "partially_filled",
    "cancelled",
    "rejected",
    "replaced",
]
UNSENT: tuple[OrderState, ...] = ("planned", "awaiting_approval", "approved")
OPEN: tuple[OrderState, ...] = ("sending", "working")

FOREVER = UtcTime.parse("9000-01-01T00:00:00+00:00")
ID_PREFIX = "ord-"
"""Of the ids that the gate itself gives, which are those of orders at a broker."""
IN_DOUBT_FOR = timedelta(minutes=5)
"""An order whose reply was lost is taken to be on its way for this long. After that, a snapshot would show it."""


class Approval(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """What a person was asked to approve, and whether they have."""

    asked_at: UtcTime
    text: str
    """The order in plain words."""
    account_name: str | None = None
    mode: str
    dollars: Decimal | None
    """At risk, or the value of an order that reduces."""
    reduces: bool
    market_cost: Decimal | None
    """The price that the text rests on. `Situation.market_cost` explains it."""
    approved_at: UtcTime | None = None
    prompt_key: str | None = None
    """A digest of the secret that an MCP client must send back with its user's answer, once."""


class GatedOrder(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """One order, from its plan to its end."""

    trade_id: str
    """What the agent calls it. It never changes."""
    state: OrderState = "planned"
    revision: int = 0
    """Grows with each change, so that a call can tell whether another has been quicker."""
    changed_at: UtcTime
    order: Order
    plan: Plan
    """A platform's own, or at a broker our estimate."""
    at_broker: bool = False
    """If not, its backend makes plans itself, as the paper backend does."""
    lapses_at: UtcTime
    """Unless it has been sent by then."""
    locked_until: UtcTime | None = None
    """When a platform's plan lapses, by our clock."""
    backend_id: str | None = None
    """What the backend calls it. At a broker it is None until the order is known to have arrived."""
    other_ids: tuple[str, ...] = ()
    """Those of its legs and of its earlier plans."""
    opens: tuple[bool, ...] = ()
    """For each leg, whether it opens or adds to a position. Empty if the holdings were never known."""
    held_before: tuple[Decimal, ...] = ()
    """For each leg, the position when it was last judged."""
    risk: Decimal | None = None
    """Its dollars at risk when it was last judged: 0 if it reduces, and None if it needed no value and has none."""
    approval: Approval | None = None
    busy_until: UtcTime | None = None
    """A call is sending it, or planning it again, and will have ended by then. Others wait for that."""
    sent_at: UtcTime | None = None
    is_unwanted: bool = False
    """A cancel came while it was in doubt, so it is never sent again."""
    prepared: str = ""
    """From `BrokerOrders.prepare`."""
    filled_quantity: Decimal = Decimal(0)
    ended_at: UtcTime | None = None
    reason: str = ""
    """Why it ended with nothing filled."""
    execution: Execution | None = None
    """The backend's last answer is in one of these three."""
    progress: OrderProgress | None = None
    cancellation: Cancellation | None = None

    @property
    def ids(self) -> set[str]:
        """Every id under which an agent or a snapshot may name it."""
        ids = {self.trade_id, *self.other_ids, *(leg.trade_id for leg in self.plan.legs)}
        if self.backend_id is not None:
            ids.add(self.backend_id)
        return ids

    @property
    def has_ended(self) -> bool:
        return self.state not in UNSENT and self.state not in OPEN

    @property
    def answer(self) -> Outcome | None:
        return self.execution or self.progress or self.cancellation

    def is_busy(self, now: UtcTime) -> bool:
        return self.busy_until is not None and now < self.busy_until

    def has_lapsed(self, now: UtcTime) -> bool:
        return self.state in UNSENT and self.lapses_at <= now

    def is_in_doubt(self, now: UtcTime) -> bool:
        return self.state == "sending" and self.sent_at is not None and now < self.sent_at + IN_DOUBT_FOR


class OrderUpdate(NamedTuple):
    """What a backend has said of an order."""

    state: OrderState
    answer: Outcome | None = None
    """Under the agent's `trade_id`. None if there is nothing to show, as after a rejection."""
    filled_quantity: Decimal = Decimal(0)
    backend_id: str | None = None
    other_ids: tuple[str, ...] = ()
    ended_at: UtcTime | None = None
    reason: str = ""
    announcements: tuple[Announcement, ...] = ()
    """If there are none, the account is only said to have changed."""
