"""The record that describes a broker to the rest of the program. `backends.registry` holds one for each broker.

Every command loads the records before it does anything else, and the gateway before it answers the MCP handshake. So a
record's module imports its adapter only inside the function that builds it, and never loads HTTP, OAuth or WebSockets.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar

from schemas.errors import Misconfigured

if TYPE_CHECKING:
    from backends.http import HttpPool
    from backends.protocol import Backend, BrokerOrders, PriceFeed
    from runtime.variables import Variables
    from schemas.times import Clock


@dataclass(frozen=True, kw_only=True)
class Login:
    """What it takes to reach one account at a broker. Each broker's subclass keeps its secrets out of its repr.

    The values of the fields, in their order, are hashed into the name of a user's stack folder. So adding, removing or
    moving a field of a released broker gives its users a new folder.
    """


T = TypeVar("T")
LoginT = TypeVar("LoginT", bound=Login)
Verdict = Literal["ok", "warn", "FAIL"]


class Finding(NamedTuple):
    """One line of the report of `foliocast doctor`."""

    verdict: Verdict
    check: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Broker(Generic[LoginT]):
    """All that the settings, the wiring and the commands know of one broker."""

    name: str
    """In lower case, as the user types it in FOLIOCAST_BACKEND, FOLIOCAST_PRICES and `foliocast login`."""
    rate_limit: int
    """The requests a minute that the broker allows. An account has this limit unless the user sets another."""
    login_type: type[LoginT]
    read_login: Callable[[Variables, str | None], LoginT]
    """Reads the broker's variables, or raises `Misconfigured`. Only a command that uses the broker calls it.

    The second argument is the `url` of the account's entry in FOLIOCAST_CONFIG, which overrides the API's address.
    """
    flags: tuple[str, ...] = ()
    """The on-or-off variables, whose values are checked even when the broker is not used."""
    backend: Callable[[LoginT, HttpPool, Clock], Backend]
    """Builds the adapter for one account."""
    orders: Callable[[Backend], BrokerOrders] | None = None
    """Builds the means to trade from what `backend` returned. It is called only if FOLIOCAST_ORDERS allows."""
    is_live: Callable[[LoginT], bool] = lambda login: True
    """Whether the account holds real money."""
    price_feed: Callable[[LoginT, HttpPool, Clock, int], PriceFeed] | None = None
    """Builds a source of prices for the paper backend. The last argument is the most requests it may send a minute."""
    check_logins: Callable[[Sequence[LoginT], Clock], Iterable[Finding]] | None = None
    """The broker's own checks for `foliocast doctor`. It is given all of the broker's logins that are in use."""
    log_in: Callable[[LoginT], None] | None = None
    """The dialogue of `foliocast login`, for a broker whose keys are not enough."""

    @property
    def prefix(self) -> str:
        """How the name of each of the broker's variables begins."""
        return f"{self.name.upper()}_"


def required(read: Callable[[str], T | None], variable: str, *, to_use: str) -> T:
    """Read a variable without which the broker `to_use` cannot be used. `read` is a method of `Variables`."""
    value = read(variable)
    if value is None:
        raise Misconfigured(f"{variable} must be set to use {to_use}.")
    return value
