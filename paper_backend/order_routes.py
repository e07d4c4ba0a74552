"""The platform's routes that plan, confirm and cancel orders."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace
from starlette.requests import Request

from paper_backend import order_checks, order_prices, order_pricing
from paper_backend.caller import Caller
from paper_backend.database import transaction
from paper_backend.errors import RequestRefused
from paper_backend.order_book import OrderBook
from paper_backend.order_outlook import outlook
from paper_backend.prices import PriceSource
from paper_backend.quote_age import check_quoted_today
from paper_backend.splits.watch import SplitWatch
from schemas import wire
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.orders import Order
from schemas.rules.matching import Prices, match
from schemas.rules.order_validation import validate_order
from schemas.snapshot import Notice
from schemas.times import Clock
from schemas.trading import OrderProgress, Plan

MAX_BODY_BYTES = 64 * 1024

ONLY_WHILE_RUNNING = (
    "On real prices it can fill only while the market is open and the paper backend runs. The embedded stack stays up "
    "for as long as an order is working, unless `foliocast down` stops it or the machine sleeps."
)


class OrderRoutes:
    """The handlers that trade. `prepare` runs before each write, because a body or a price can take seconds to come."""

    def __init__(self, clock: Clock, watch: SplitWatch, prepare: Callable[[], None]) -> None:
        self._watch = watch
        self._clock = clock
        self._prepare = prepare

    async def plan_basic(self, request: Request, caller: Caller) -> object:
        order = validate_order(await _json_body(request))
        if not order.is_basic:
            raise RequestRefused(
                "This route buys or sells a whole `quantity` at the market. Any other order goes to /orders.", 422
            )
        if Instrument.of(order).is_option != request.url.path.endswith("/options"):
            raise RequestRefused("An option, with option_type, strike and expiration, goes to /trades/options.", 422)
        return await self._plan(order, caller)

    async def plan(self, request: Request, caller: Caller) -> object:
        return await self._plan(validate_order(await _json_body(request)), caller)

    async def confirm(self, request: Request, caller: Caller) -> object:
        ledger, source = caller
        book = OrderBook(ledger)
        trade_id = request.path_params["id"]
        order = book.find(trade_id)
        prices: Prices = {}
        works_until = None
        # Only a plan needs prices and an open market. A repeated confirm is answered at any hour.
        if order is not None and order.status == "planned":
            instruments = [leg.instrument for leg in order.terms.legs]
            wanted = order_prices.short_stocks(ledger) + (instruments if order.terms.rests else [])
            # A locked price needs no source, and an order that rests can wait for it.
            with contextlib.suppress(Failure):
                prices = (await self._watch.prices(ledger, source, wanted)).prices
            self._prepare()
            _check_no_doubt(instruments, self._watch.suspicions(ledger, instruments))
            _check_tradable(instruments, source, self._clock(), rests=order.terms.rests)
            works_until = order_pricing.works_until(order.terms, source, self._clock())
        now = self._clock()
        with transaction(ledger.db):
            answer = book.confirm(trade_id, order_prices.fillable(prices, source, now), now, works_until)
        if isinstance(answer, OrderProgress) and source.kind == "real":
            return replace(answer, message=ONLY_WHILE_RUNNING)
        return answer

    async def cancel(self, request: Request, caller: Caller) -> object:
        with transaction(caller.ledger.db):
            return OrderBook(caller.ledger).cancel(request.path_params["id"], self._clock())

    async def _plan(self, order: Order, caller: Caller) -> Plan:
        ledger, source = caller
        rests = order.order_type != "market"
        instruments = order_pricing.instruments_of(order, ledger)
        _check_tradable(instruments, source, self._clock(), rests=rests)
        self._watch.forget_unused(ledger)
        prices, doubts = await self._watch.prices(ledger, source, [*instruments, *order_prices.short_stocks(ledger)])
        self._prepare()
        _check_no_doubt(instruments, doubts)
        now = self._clock()
        tradable = order_prices.fillable(prices, source, now)
        with transaction(ledger.db):
            terms = order_pricing.terms_of(order, ledger, prices)
            filled_at_once = match(terms, False, tradable).filled if rests else None
            if filled_at_once is not None:
                order_checks.check_premium(filled_at_once)
            if not rests:
                for instrument in instruments:
                    check_quoted_today(instrument, prices[instrument.key], source.day_began(now), now)
            plan = OrderBook(ledger).plan(terms, prices, now)
        delayed = any(prices[instrument.key].delayed for instrument in instruments)
        message = outlook(terms, tradable, prices) if rests else None
        if rests and filled_at_once is None and source.kind == "real":
            message = f"{message} {ONLY_WHILE_RUNNING}"
        return replace(plan, delayed=delayed, message=message)


def _check_tradable(instruments: Sequence[Instrument], source: PriceSource, now: float, *, rests: bool) -> None:
    """An order that rests can wait for the market to open."""
    if not rests:
        source.check_open(now)
    order_pricing.check_not_expired(instruments, source, now)


def _check_no_doubt(instruments: Sequence[Instrument], doubts: dict[str, Notice]) -> None:
    doubt = doubts.get(instruments[0].key.symbol)
    if doubt is not None:
        raise RequestRefused(doubt.message, 409)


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
