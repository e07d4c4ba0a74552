"""The backend of an account whose secret is missing. It stays in its groups, so that they do not pass for whole."""

from collections.abc import Sequence
from typing import NoReturn

from backends.protocol import ServerInfo
from schemas.errors import Failure
from schemas.market import ChainRequest
from schemas.orders import Order


class UnusableBackend:
    """A `Backend` and a `TradingBackend` that fails each call. The operator's log names the secret."""

    cost = 0
    fingerprint = "unusable"
    forwards_token = False
    server = ServerInfo("")

    async def identify(self) -> NoReturn:
        raise _failure()

    async def holdings(self) -> NoReturn:
        raise _failure()

    async def history(self) -> NoReturn:
        raise _failure()

    async def pulse(self) -> NoReturn:
        raise _failure()

    async def quotes(self, symbols: Sequence[str]) -> NoReturn:
        raise _failure()

    async def chain(self, request: ChainRequest) -> NoReturn:
        raise _failure()

    async def plan(self, order: Order, timeout: float) -> NoReturn:
        raise _failure()

    async def confirm(self, trade_id: str, timeout: float) -> NoReturn:
        raise _failure()

    async def cancel(self, trade_id: str, timeout: float) -> NoReturn:
        raise _failure()


def _failure() -> Failure:
    return Failure(
        "backend_unavailable", "This account's token is missing from foliocast's settings. Tell its operator."
    )
