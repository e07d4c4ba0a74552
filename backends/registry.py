"""The brokers that foliocast knows. Outside a broker's own package, no other code names it."""

from typing import Any

from backends.alpaca.broker import ALPACA
from backends.broker import Broker, Login
from backends.schwab.broker import SCHWAB

BROKERS: dict[str, Broker[Any]] = {
    ALPACA.name: ALPACA,
    SCHWAB.name: SCHWAB,
}


def broker_of(login: Login) -> Broker[Any]:
    """The broker whose `read_login` made this login."""
    return next(broker for broker in BROKERS.values() if isinstance(login, broker.login_type))
