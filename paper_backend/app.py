"""The platform's HTTP routes, as an ASGI app."""

import contextlib
import sqlite3
from collections.abc import Awaitable, Callable, Sequence
from decimal import Decimal
from typing import Any

import msgspec
from msgspec.structs import replace
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from backends.platform import PREFIX
from paper_backend import accounts, database, identity
from paper_backend.day_totals import DayTotals
from paper_backend.error_responses import error_response
from paper_backend.errors import RequestRefused
from paper_backend.guards import Guard
from paper_backend.ledger import Ledger, new_trade_id
from paper_backend.market_routes import MarketRoutes
from paper_backend.prices import NO_PRICE, PriceSource
from paper_backend.quote_age import check_quoted_today
from paper_backend.repository.trades import HistoryOrder
from paper_backend.statement import Statement, history, pending_trades
from schemas import wire
from schemas.errors import Failure
from schemas.instruments import Instrument, Side
from schemas.market import Price
from schemas.rules import arguments
from schemas.rules.holdings import Ticket
from schemas.rules.order_validation import validate_order
from schemas.snapshot import RECENT_TRADES
from schemas.times import Clock

MAX_BODY_BYTES = 64 * 1024
MAX_HISTORY = 1000

RouteHandler = Callable[[Request, Ledger], Awaitable[object]]
"""Takes a request and the caller's ledger, and returns what is sent as JSON."""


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
    ) -> None:
        """`changed` is called after each request that may have written to the outbox."""
        self._db = db
        self._source = source
        self._clock = clock
        self._changed = changed
        self._guards = guards
        self._history_order = history_order
        self._path = database.path_of(db)
        self._backend_id = identity.backend_id(self._path)
        self._day_totals = DayTotals()

    def app(self) -> Starlette:
        market = MarketRoutes(self._source, self._clock)
        routes = [
            self._route("GET", f"{PREFIX}/account", self._account),
            self._route("GET", f"{PREFIX}/positions", self._stocks),
            self._route("GET", f"{PREFIX}/positions/options", self._options),
            self._route("GET", f"{PREFIX}/trades/pending", self._pending),
            self._route("GET", f"{PREFIX}/history", self._history),
            self._route("POST", f"{PREFIX}/trades", self._plan),
            self._route("POST", f"{PREFIX}/trades/options", self._plan),
            self._route("POST", f"{PREFIX}/trades/{{id}}/confirm", self._confirm),
            self._route("DELETE", f"{PREFIX}/trades/{{id}}", self._cancel),
            self._route("GET", f"{PREFIX}/quote/{{symbol}}", market.quote),
            self._route("GET", f"{PREFIX}/quotes", market.quotes),
            self._route("GET", f"{PREFIX}/options/chain/{{symbol}}", market.chain),
            self._route("GET", f"{PREFIX}/market/status", market.status),
            self._route("GET", "/api/v1/agents/pulse", market.pulse),
        ]
        # The key 500 is Starlette's name for any other exception.
        errors = (HTTPException, RequestRefused, Failure, sqlite3.DatabaseError, 500)
        app = Starlette(routes=routes, exception_handlers=dict.fromkeys(errors, error_response))
        app.state.database_name = self._path.name  # for `error_response`
        return app

    def _route(self, method: str, path: str, handler: RouteHandler) -> Route:
        async def endpoint(request: Request) -> Response:
            self._check_guards()
            answer = await handler(request, self._authenticate(request))
            if method != "GET":
                self._changed()
            return Response(wire.encode(answer), media_type="application/json")

        return Route(path, endpoint, methods=[method])

    def _authenticate(self, request: Request) -> Ledger:
        """The ledger of the account that the request's token belongs to."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        account = accounts.find_by_token(self._db, token.strip()) if scheme.lower() == "bearer" else None
        if account is None:
            raise RequestRefused("The bearer token is missing or unknown.", 401)
        if account.prices != self._source.kind:
            raise RequestRefused(
                f"The account {account.account_id} was opened with {account.prices} prices, and this backend "
                f"has {self._source.kind} ones. Change FOLIOCAST_PRICES, or run `foliocast account new`.",
                409,
            )
        return Ledger(self._db, account.account_id)

    async def _account(self, request: Request, ledger: Ledger) -> object:
        statement = Statement(ledger, self._source, self._day_totals, self._clock())
        # Cash needs no prices, and a gateway must be able to identify the account while the source is down.
        with contextlib.suppress(Failure):
            await statement.fetch_prices()
        return statement.account(self._backend_id)

    async def _stocks(self, request: Request, ledger: Ledger) -> object:
        statement = Statement(ledger, self._source, self._day_totals, self._clock())
        await statement.fetch_prices()
        return {"positions": statement.stocks()}

    async def _options(self, request: Request, ledger: Ledger) -> object:
        statement = Statement(ledger, self._source, self._day_totals, self._clock())
        await statement.fetch_prices()
        return {"positions": statement.options()}

    async def _pending(self, request: Request, ledger: Ledger) -> object:
        return {"trades": pending_trades(ledger, self._clock())}

    async def _history(self, request: Request, ledger: Ledger) -> object:
        limit = arguments.whole("limit", request.query_params.get("limit", RECENT_TRADES), 1, MAX_HISTORY)
        return {"trades": history(ledger, limit, self._history_order)}

    async def _plan(self, request: Request, ledger: Ledger) -> object:
        order = validate_order(await _json_body(request))
        # What is held already is traded under its own spelling, which the source of prices is known to have.
        instrument = ledger.holding(Instrument.of(order)).instrument
        if instrument.is_option != request.url.path.endswith("/options"):
            raise RequestRefused("An option, with option_type, strike and expiration, goes to /trades/options.", 422)
        self._check_tradable(instrument)
        prices = await self._source.prices([instrument])
        self._check_guards()  # again, because the prices may have taken seconds
        now = self._clock()
        quote = prices.get(instrument, NO_PRICE)
        assert order.side != "sell_short" and order.quantity
        price = _fill_price(instrument, quote, order.side)
        check_quoted_today(instrument, quote, self._source.day_began(now), now)
        ticket = Ticket(new_trade_id(), instrument, order.side, Decimal(order.quantity), price)
        return replace(ledger.plan(ticket, now), delayed=quote.delayed)

    async def _confirm(self, request: Request, ledger: Ledger) -> object:
        trade_id = request.path_params["id"]
        trade = ledger.trade(trade_id)
        # Only a pending trade needs an open market. A repeated confirm is answered at any hour.
        if trade is not None and trade.status == "pending":
            self._check_tradable(trade.ticket.instrument)
        return ledger.confirm(trade_id, self._clock())

    async def _cancel(self, request: Request, ledger: Ledger) -> object:
        return ledger.cancel(request.path_params["id"], self._clock())

    def _check_guards(self) -> None:
        for guard in self._guards:
            guard.check()

    def _check_tradable(self, instrument: Instrument) -> None:
        now = self._clock()
        self._source.check_open(now)
        if instrument.expiration and self._source.expires_at(instrument.expiration) <= now:
            raise RequestRefused(f"{instrument} has expired. Choose a later expiration.")


def _fill_price(instrument: Instrument, quote: Price, side: Side) -> Decimal:
    """The ask for a buy, and the bid for a sell."""
    price = quote.ask if side == "buy" else quote.bid
    if price is not None and price > 0:
        return price
    # A worthless option may be given away, but nothing else trades at 0.
    if price is not None and price == 0 and instrument.is_option and side == "sell":
        return price
    raise RequestRefused(f"{instrument} has no price, so it cannot be traded. Check the symbol.")


async def _json_body(request: Request) -> dict[str, Any]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise RequestRefused(f"The body is over {MAX_BODY_BYTES // 1024} KiB.")
    try:
        return wire.decode(body, dict[str, Any])
    except msgspec.DecodeError as error:
        raise RequestRefused(f"The body must be a JSON object: {error}.", 422) from None
