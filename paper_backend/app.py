"""The platform's HTTP routes, as an ASGI app."""

import contextlib
import sqlite3
from collections.abc import Awaitable, Callable, Sequence

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from backends.platform import PREFIX
from paper_backend import database, identity
from paper_backend.authenticator import Authenticator
from paper_backend.caller import Caller
from paper_backend.error_responses import error_response
from paper_backend.errors import RequestRefused
from paper_backend.guards import Guard
from paper_backend.health_routes import HealthRoutes
from paper_backend.ledger import Ledger
from paper_backend.market_routes import MarketRoutes
from paper_backend.matcher import Matcher
from paper_backend.order_routes import OrderRoutes
from paper_backend.past.protocol import Past
from paper_backend.past.routes import PricedPastRoutes, activity, past_of
from paper_backend.prices import PriceSource
from paper_backend.repository.books import BooksRepository
from paper_backend.repository.fills import HistoryOrder
from paper_backend.statement import Statement
from paper_backend.statement_cache import StatementCache
from paper_backend.trade_rows import history, pending_trades
from schemas import wire
from schemas.errors import Failure
from schemas.rules import arguments
from schemas.snapshot import RECENT_TRADES
from schemas.times import Clock

MAX_HISTORY = 1000

RouteHandler = Callable[[Request, Caller], Awaitable[object]]
"""Returns what is sent as JSON."""


class PaperRoutes:
    """Serves every account in one database. A request's bearer token chooses the account."""

    def __init__(
        self,
        db: sqlite3.Connection,
        source: PriceSource,
        clock: Clock,
        changed: Callable[[], None],
        *,
        guards: Sequence[Guard] = (),
        history_order: HistoryOrder = "execution",
        catches_up: bool = True,
        past: Past | None = None,
        stack_account: Callable[[str], str | None] = lambda token: None,
        before_answer: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`changed` is called after each request that may have written to the outbox. Its answer then waits for
        `before_answer`.

        Turn `catches_up` off if the clock is not every account's. Whoever moves it must then do what falls due.
        `past` is for a source that is neither simulated nor a broker's. Without it, such a source values no past.
        `stack_account` gives the account's id for a token that is to be accepted though the database does not know it.
        """
        self._db = db
        self._source = source
        self._clock = clock
        self._changed = changed
        self._before_answer = before_answer
        self._guards = guards
        self._authenticator = Authenticator(db, stack_account)
        self._history_order = history_order
        self._catches_up = catches_up
        self._past = past or past_of(source, clock)
        self._statements = StatementCache(db)
        self._path = database.path_of(db)
        self._backend_id = identity.backend_id(self._path)
        self._ledger_id = BooksRepository(db).ledger_id()
        self.matcher = Matcher(db, source, clock, changed)
        self._watch = self.matcher.watch

    def app(self) -> Starlette:
        market = MarketRoutes(self._clock)
        orders = OrderRoutes(self._clock, self._watch, self._prepare_write)
        health = HealthRoutes(self._db, self._guards)
        routes = [
            self._route("GET", f"{PREFIX}/account", self._account),
            self._route("GET", f"{PREFIX}/positions", self._stocks),
            self._route("GET", f"{PREFIX}/positions/options", self._options),
            self._route("GET", f"{PREFIX}/trades/pending", self._pending),
            self._route("GET", f"{PREFIX}/history", self._history),
            self._route("GET", f"{PREFIX}/activity", activity),
            self._route("POST", f"{PREFIX}/trades", orders.plan_basic),
            self._route("POST", f"{PREFIX}/trades/options", orders.plan_basic),
            self._route("POST", f"{PREFIX}/orders", orders.plan),
            self._route("POST", f"{PREFIX}/trades/{{id}}/confirm", orders.confirm),
            self._route("DELETE", f"{PREFIX}/trades/{{id}}", orders.cancel),
            self._route("GET", f"{PREFIX}/quote/{{symbol}}", market.quote),
            self._route("GET", f"{PREFIX}/quotes", market.quotes),
            self._route("GET", f"{PREFIX}/options/chain/{{symbol}}", market.chain),
            self._route("GET", f"{PREFIX}/market/status", market.status),
            self._route("GET", "/api/v1/agents/pulse", market.pulse),
            Route("/healthz", health.alive),
            Route("/readyz", health.ready),
        ]
        if self._past is not None:
            priced = PricedPastRoutes(self._past)
            routes.append(self._route("GET", f"{PREFIX}/valuations", priced.valuations))
            routes.append(self._route("GET", f"{PREFIX}/prices", priced.prices))
        # The key 500 is Starlette's name for any other exception.
        errors = (HTTPException, RequestRefused, Failure, sqlite3.DatabaseError, 500)
        app = Starlette(routes=routes, exception_handlers=dict.fromkeys(errors, error_response))
        app.state.database_name = self._path.name  # for `error_response`
        return app

    def _route(self, method: str, path: str, handler: RouteHandler) -> Route:
        async def endpoint(request: Request) -> Response:
            if method == "GET":
                self._prepare_read()
            else:
                self._prepare_write()
            answer = await handler(request, self._authenticate(request))
            if method != "GET":
                self._changed()
                if self._before_answer:
                    await self._before_answer()
            return Response(wire.encode(answer), media_type="application/json")

        return Route(path, endpoint, methods=[method])

    def _authenticate(self, request: Request) -> Caller:
        account = self._authenticator.account_of(request.headers.get("authorization", ""))
        if account.prices != self._source.kind:
            raise RequestRefused(
                f"The account {account.account_id} was opened with {account.prices} prices, and this backend "
                f"has {self._source.kind} ones. Change FOLIOCAST_PRICES, or run `foliocast account new`.",
                409,
            )
        return Caller(Ledger(self._db, account.account_id), self.matcher.markets.of(account))

    async def _account(self, request: Request, caller: Caller) -> object:
        # Cash needs no prices, and a gateway must be able to identify the account while the source is down.
        statement = await self._statement(caller, needs_prices=False)
        return statement.account(self._backend_id, self._ledger_id)

    async def _stocks(self, request: Request, caller: Caller) -> object:
        statement = await self._statement(caller, needs_prices=True)
        return {"positions": statement.stocks()}

    async def _options(self, request: Request, caller: Caller) -> object:
        statement = await self._statement(caller, needs_prices=True)
        return {"positions": statement.options()}

    async def _statement(self, caller: Caller, *, needs_prices: bool) -> Statement:
        now = self._clock()
        key = self._statements.key_of(caller)
        kept = self._statements.find(key, now)
        if kept is not None:
            return kept
        statement = Statement(caller.ledger, caller.source, self._watch, now)
        try:
            await statement.fetch_prices()
        except Failure:
            if needs_prices:
                raise
            return statement
        if caller.source.timeline is not None:
            self._statements.keep(key, statement)
        return statement

    async def _pending(self, request: Request, caller: Caller) -> object:
        return {"trades": pending_trades(caller.ledger, self._clock())}

    async def _history(self, request: Request, caller: Caller) -> object:
        limit = arguments.whole("limit", request.query_params.get("limit", RECENT_TRADES), 1, MAX_HISTORY)
        return {"trades": history(caller.ledger, limit, self._history_order)}

    def _prepare_write(self) -> None:
        """What was due comes first, so that no cancel overtakes a fill that has already happened."""
        for guard in self._guards:
            guard.check()
        if self._catches_up:
            self.matcher.catch_up()

    def _prepare_read(self) -> None:
        """While the database takes no write, as on a full disk, what it holds can still be read."""
        with contextlib.suppress(sqlite3.OperationalError):
            self._prepare_write()
