"""The real paper backend on loopback, behind a layer that counts calls and injects faults. It announces nothing."""

import asyncio
import contextlib
import json
import time
import weakref
from dataclasses import dataclass, field
from decimal import Decimal

from starlette.responses import Response

from backends.platform import PREFIX
from foliocast.process import serving
from paper_backend import accounts, database, recorded_trades
from paper_backend.app import PaperRoutes
from paper_backend.file_guard import FileGuard
from paper_backend.guards import ClockStepGuard
from paper_backend.ledger import Ledger
from paper_backend.order_pricing import new_trade_id
from paper_backend.repository.accounts import AccountRepository
from paper_backend.simulated import SimulatedPrices
from schemas import wire
from schemas.instruments import Instrument
from schemas.rules.holdings import Ticket
from tests.harness.processes import free_port

FIVE = ("/account", "/positions", "/positions/options", "/trades/pending", "/history")
TOKEN = "token-of-the-first-desk"
ACCOUNT = "paper-001"


@dataclass
class Request:
    """A request that the platform received."""

    method: str
    route: str
    token: str
    raw_path: bytes
    at: float = field(default_factory=time.time)


def reply(body, status=200, **headers):
    text = body if isinstance(body, str) else json.dumps(body)
    return Response(text, status, {name.replace("_", "-"): str(value) for name, value in headers.items()})


class Platform:
    """A paper backend with one open account, and the means to change it behind its clients' backs.

    `without` names fields that `/account` leaves out, as another platform would. It can be changed at any time.
    Only with `monotonic` can the backend tell that `clock` was set back.
    """

    def __init__(self, folder, clock=time.time, source=None, *, without=(), monotonic=None):
        self.without = without
        self.db = database.connect(folder / "platform.db", durable=False)
        self.clock = clock
        self.source = source or SimulatedPrices(clock)
        file_guard = FileGuard(self.db)
        weakref.finalize(self, file_guard.close)
        guards = [file_guard, ClockStepGuard(self.db, clock, monotonic or clock)]
        routes = PaperRoutes(self.db, self.source, clock, lambda: None, guards=guards)
        self.app = routes.app()
        self.matcher = routes.matcher
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.requests = []
        self._hooks = []
        self._releases = []
        self.open_account(ACCOUNT, TOKEN)

    def open_account(self, account_id, token, **options):
        accounts.open_account(self.db, token, self.source.kind, self.clock(), account_id=account_id, **options)

    def revoke(self, account_id=ACCOUNT):
        self.db.execute("UPDATE accounts SET token_hash = account_id WHERE account_id = ?", (account_id,))

    def ledger(self, account_id=ACCOUNT):
        return Ledger(self.db, account_id)

    def fill(self, side="buy", quantity=1, symbol="SPY", *, price=100, fee=0, account_id=ACCOUNT, **option):
        """Somebody else's trade, which nobody announces."""
        ticket = Ticket(new_trade_id(), Instrument(symbol, **option), side, Decimal(quantity), Decimal(price))
        ledger = self.ledger(account_id)
        recorded_trades.fill(ledger, ticket, self.clock())
        AccountRepository(self.db).set_balance(account_id, ledger.balance() - Decimal(fee))

    def calls(self, route=None, token=None):
        return [r for r in self.requests if route in (None, r.route) and token in (None, r.token)]

    @property
    def rebuilds(self):
        return len(self.calls("/positions"))

    @contextlib.contextmanager
    def hooked(self, hook, route=None, token=None):
        """`hook(request)` runs before matching requests, and may return an ASGI app to answer in their place."""
        entry = (hook, route, token)
        self._hooks.append(entry)
        try:
            yield
        finally:
            self._hooks.remove(entry)

    def answering(self, response, route=None, token=None):
        async def hook(request):
            return response

        return self.hooked(hook, route, token)

    @contextlib.contextmanager
    def holding(self, route=None, token=None):
        """Matching requests wait until the block ends. Yields the list of them."""
        waiting = []
        release = asyncio.Event()
        self._releases.append(release)

        async def hook(request):
            waiting.append(request)
            await release.wait()

        try:
            with self.hooked(hook, route, token):
                yield waiting
        finally:
            release.set()

    @contextlib.asynccontextmanager
    async def running(self):
        async with serving.serving(self, serving.listen("127.0.0.1", self.port)):
            yield self
            for release in self._releases:
                release.set()

    async def __call__(self, scope, receive, send):
        token = dict(scope["headers"]).get(b"authorization", b"").decode().removeprefix("Bearer ")
        request = Request(scope["method"], scope["path"].removeprefix(PREFIX), token, scope["raw_path"])
        self.requests.append(request)
        for hook, hooked_route, hooked_token in list(self._hooks):
            if hooked_route in (None, request.route) and hooked_token in (None, token):
                app = await hook(request)
                if app:
                    return await app(scope, receive, send)
        if request.route == "/account" and self.without:
            return await self._account_without_fields(scope, receive, send)
        return await self.app(scope, receive, send)

    async def _account_without_fields(self, scope, receive, send):
        messages = asyncio.Queue()
        await self.app(scope, receive, messages.put)
        status = messages.get_nowait()["status"]
        fields = wire.decode(messages.get_nowait()["body"], dict)
        kept = {name: value for name, value in fields.items() if name not in self.without}
        await Response(wire.encode(kept), status, media_type="application/json")(scope, receive, send)
