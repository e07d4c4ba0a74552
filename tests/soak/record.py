"""All that was seen during a run. Times are seconds since 1970, by the one clock that every process shares."""

import json
import secrets
from datetime import datetime
from decimal import Decimal

from msgspec import Struct, field

API = "/api/v1/trading"
TTL = 10
"""The default of CACHE_TTL_PORTFOLIO."""
TIMEOUT = 10
"""The default of FOLIOCAST_TIMEOUT."""


def exact(text):
    return json.loads(text, parse_float=Decimal)


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def new_token():
    return "fc_" + secrets.token_urlsafe(32)


class Limits(Struct):
    """An account's keys in the accounts file."""

    rate_limit: int
    max_order: int
    max_daily: int
    max_position_pct: int
    approve_over: int
    symbols: list[str]


class Call(Struct):
    """One MCP call. `status` is HTTP's, and None if no answer came. `text` is the tool's answer, or else the body."""

    gateway: str
    tool: str
    arguments: dict[str, str | int]
    began: float
    ended: float
    status: int | None = None
    text: str = ""

    @property
    def answer(self):
        """Empty if the tool gave none."""
        return exact(self.text) if self.status == 200 else {}

    @property
    def error(self):
        """The code of the tool's error, if it gave one."""
        return self.answer.get("error", {}).get("code")


class Request(Struct):
    """One HTTP request of a worker or a gateway, as seen on its link to the backend."""

    sender: str
    method: str
    path: str
    """Without `API` and the query."""
    sent_at: float
    answered_at: float | None = None
    status: int | None = None
    reply: str = ""
    """It is not kept for a GET."""
    was_dropped: bool = False
    """Its connection ended before the reply, and not by the sender's wish."""


class Write(Struct):
    """One revision of an account's key in the bucket."""

    revision: int
    stored_at: float
    text: str


class Event(Struct):
    """An event that the stream is known to have stored by `seen_at`."""

    seen_at: float
    text: str


class Command(Struct):
    """One run of `foliocast`. `subject` is the amount of a transfer, or the id of the order that is approved."""

    action: str
    subject: str
    began: float
    ended: float
    succeeded: bool
    output: str = ""


class Books(Struct):
    """What an account's agents believe that their trades have done, from the answers to their confirms and cancels."""

    cash: Decimal = Decimal(0)
    shares: dict[str, Decimal] = field(default_factory=dict)
    unsettled: list[str] = field(default_factory=list)
    """The orders whose end they have not learned."""


class Ending(Struct):
    """An account once the faults and the trading are over. Each part is JSON."""

    activity: list[str] = field(default_factory=list)
    """The pages of the backend's `/activity`. The next three are from the backend too."""
    account: str = ""
    positions: str = ""
    pending: str = ""
    bucket: str = ""
    statuses: list[str] = field(default_factory=list)
    """One from each gateway."""
    history: str = ""
    trades: list[str] = field(default_factory=list)
    """The pages of `list_trades`."""


class Account(Struct):
    """One account, and all that was seen of it."""

    id: str
    token: str
    limits: Limits
    opening_cash: Decimal = Decimal(100_000)
    calls: list[Call] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    audit: list[str] = field(default_factory=list)
    books: Books | None = None
    """None if it has no agents, and is traded only at the backend itself."""
    ending: Ending = field(default_factory=Ending)


class Fault(Struct):
    """`action` is `kill`, `freeze` or `cut`. A cut is between `part` and `peer`."""

    action: str
    part: str
    peer: str = ""
    is_silent: bool = False
    """Of a cut: connections stay open and carry nothing. Otherwise they are reset, and new ones refused."""
    began: float = 0
    ended: float = 0
    """When the part served again."""

    def __str__(self):
        if self.action != "cut":
            return f"{self.action} {self.part}"
        return f"cut {self.part} from {self.peer}" + (", silently" if self.is_silent else "")

    @property
    def kind(self):
        """What the same fault of `worker-1` and of `worker-2` have in common."""
        return self.action, self.part.partition("-")[0], self.peer


class Life(Struct):
    """A worker or a gateway from a start to a kill, with samples of its resident memory as (time, bytes)."""

    part: str
    began: float
    memory: list[tuple[float, int]] = field(default_factory=list)


class NatsConnection(Struct):
    """One connection of a process to a NATS node. `ended` is when the process last sent something."""

    part: str
    node: str
    began: float
    ended: float
    has_leaked: bool = False
    """Whether the process sent a secret on it."""


class Probe(Struct):
    """A call with a token that must not work after `revoked_at`, which is 0 for one that never was valid."""

    revoked_at: float
    call: Call
    account_id: str = ""
    """Set if the token is valid for this account, and the call is about another's order."""


class Record(Struct):
    """A whole run."""

    began: float = 0
    ended: float = 0
    """These two are of the trading and the faults, without setting up and the last comparison."""
    accounts: list[Account] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    lives: list[Life] = field(default_factory=list)
    stale_if_error: dict[str, int] = field(default_factory=dict)
    """By gateway."""
    probes: list[Probe] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)
    logs: dict[str, str] = field(default_factory=dict)
    nats_connections: list[NatsConnection] = field(default_factory=list)
    troubles: list[str] = field(default_factory=list)
    """Parts that ended by themselves or did not come back."""
