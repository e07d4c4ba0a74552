"""The platform's HTTP routes, as an ASGI app."""

import sqlite3
from collections.abc import Awaitable, Callable
from decimal import Decimal
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from paper_backend import accounts, statement
from paper_backend.books import Refused, ticket_of
from paper_backend.ledger import Ledger, new_trade_id
from paper_backend.market_routes import MarketRoutes
from paper_backend.prices import PriceSource
from paper_backend.statement import Statement
from schemas import wire
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.rules import arguments
from schemas.rules.holdings import Ticket
from schemas.rules.order_validation import validate_order
from schemas.snapshot import RECENT_TRADES
from schemas.times import Clock

PREFIX = "/api/v1/trading"
MAX_BODY_BYTES = 64 * 1024
MAX_HISTORY = 1000

Handler = Callable[[Request, Ledger], Awaitable[object]]


class PaperRoutes:
    def __init__(self, db: sqlite3.Connection, source: PriceSource, clock: Clock, changed: Callable[[], None]) -> None:
        """`changed` is called after each request that may have written to the outbox."""
        self._db, self._source, self._clock, self._changed = db, source, clock, changed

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
        return Starlette(
            routes=routes, exception_handlers=dict.fromkeys((HTTPException, Refused, Failure, 500), _error)
        )

    def _route(self, method: str, path: str, handler: Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            answer = await handler(request, self._ledger(request))
            if method != "GET":
                self._changed()
            return Response(wire.encode(answer), media_type="application/json")

        return Route(path, endpoint, methods=[method])

    def _ledger(self, request: Request) -> Ledger:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        account = accounts.by_token(self._db, token.strip()) if scheme.lower() == "bearer" else None
        if account is None:
            raise Refused("The bearer token is missing or unknown.", 401)
        if account["prices"] != self._source.kind:
            raise Refused(
                f"The account {account['account_id']} was opened with {account['prices']} prices, and this backend "
                f"has {self._source.kind} ones. Change FOLIOCAST_PRICES, or run `foliocast account new`.",
                409,
            )
        return Ledger(self._db, account["account_id"])

    async def _account(self, request: Request, ledger: Ledger) -> object:
        # Cash needs no prices, and a gateway must be able to identify the account while the source is down.
        return (await Statement(ledger, self._source, self._clock()).priced(or_not=True)).account()

    async def _stocks(self, request: Request, ledger: Ledger) -> object:
        return {"positions": (await Statement(ledger, self._source, self._clock()).priced()).stocks()}

    async def _options(self, request: Request, ledger: Ledger) -> object:
        return {"positions": (await Statement(ledger, self._source, self._clock()).priced()).options()}

    async def _pending(self, request: Request, ledger: Ledger) -> object:
        return {"trades": statement.pending_trades(ledger, self._clock())}

    async def _history(self, request: Request, ledger: Ledger) -> object:
        limit = arguments.whole("limit", request.query_params.get("limit", RECENT_TRADES), 1, MAX_HISTORY)
        return {"trades": statement.history(ledger, limit)}

    async def _plan(self, request: Request, ledger: Ledger) -> object:
        order = validate_order(await _body(request))
        instrument = Instrument.of(order)
        if instrument.is_option != request.url.path.endswith("/options"):
            raise Refused("An option, with option_type, strike and expiration, goes to /trades/options.", 422)
        self._check_tradable(instrument)
        quote = (await self._source.prices([instrument])).get(instrument)
        price = None if quote is None else quote.ask if order.side == "buy" else quote.bid
        # A worthless option may be given away, but nothing else trades at 0.
        if price is None or price < 0 or (price == 0 and not (instrument.is_option and order.side == "sell")):
            raise Refused(f"{instrument} has no price, so it cannot be traded. Check the symbol.")
        ticket = Ticket(new_trade_id(), instrument, order.side, Decimal(order.quantity), price)
        return ledger.plan(ticket, self._clock())

    async def _confirm(self, request: Request, ledger: Ledger) -> object:
        trade_id = request.path_params["id"]
        if (row := ledger.trade(trade_id)) and row["status"] == "pending":  # a repeat is answered at any hour
            self._check_tradable(ticket_of(row).instrument)
        return ledger.confirm(trade_id, self._clock())

    async def _cancel(self, request: Request, ledger: Ledger) -> object:
        return ledger.cancel(request.path_params["id"], self._clock())

    def _check_tradable(self, instrument: Instrument) -> None:
        now = self._clock()
        self._source.check_open(now)
        if instrument.expiration and self._source.expires_at(instrument.expiration) <= now:
            raise Refused(f"{instrument} has expired. Choose a later expiration.")


async def _body(request: Request) -> dict[str, Any]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise Refused(f"The body is over {MAX_BODY_BYTES >> 10} KiB.")
    try:
        return wire.decode(body, dict[str, Any])
    except msgspec.DecodeError as error:
        raise Refused(f"The body must be a JSON object: {error}.", 422) from None


def _error(request: Request, error: Exception) -> Response:
    status, detail, headers = 500, "The paper backend failed. Its log has the cause.", {}
    if isinstance(error, HTTPException):
        status, detail = error.status_code, error.detail
    elif isinstance(error, Refused):
        status, detail = error.status, str(error)
    elif isinstance(error, Failure):
        # The price source's trouble is not the caller's token's, and after a POST a 5xx would mean "maybe done".
        otherwise = 503 if request.method == "GET" else 409
        status, detail = (
            {"invalid_request": 422, "rejected": 400, "rate_limited": 429}.get(error.code, otherwise),
            str(error),
        )
        if wait := error.reply().error.retry_after_s:
            headers["Retry-After"] = str(wait)
    return Response(wire.encode({"detail": detail}), status, headers, "application/json")
