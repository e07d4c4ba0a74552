"""Previewing, placing, following and cancelling orders at Schwab."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

from backends.api_client import Reply, path_segment
from backends.brokerage.order_replies import UnreadableOrder, body_of
from backends.brokerage.rows import Row
from backends.brokerage.time_limit import TimeLimit
from backends.schwab.client import MAX_ROWS, SchwabClient, query_time
from backends.schwab.lost_orders import SECONDS_AFTER, SECONDS_BEFORE, BeforeSending, equal_orders
from backends.schwab.order_body import order_body
from backends.schwab.order_reports import order_report
from schemas.broker_orders import BrokerOrder, OrderReport
from schemas.errors import Failure
from schemas.times import Clock

MAX_REMARKS = 10

_ID_IN_LOCATION = re.compile("/orders/([0-9]{1,30})/?$")
_REFUSALS = (400, 422)


class SchwabOrders:
    """`BrokerOrders` for one Schwab account."""

    refuses_duplicates = False

    def __init__(
        self, client: SchwabClient, account_path: Callable[[SchwabClient], Awaitable[str]], clock: Clock
    ) -> None:
        """`account_path` gives the account's route. If it must ask Schwab, it uses the client that it is given."""
        self._account_path = account_path
        self._clock = clock
        # A 429 holds back only requests of its own kind. So a cancel is never kept here for the sake of a quote.
        self._previewing = client.with_own_throttle()
        self._reading = client.with_own_throttle()
        self._submitting = client.with_own_throttle()
        self._cancelling = client.with_own_throttle()

    async def check(self, order: BrokerOrder, timeout: float) -> list[str]:
        body = order_body(order)
        try:
            result = await self._preview(body, timeout)
        except Failure as failure:
            if failure.code in ("rejected", "unauthorized"):
                raise
            # Schwab checks the order again when it is placed, so the way out of a position need not wait for this.
            return [f"Schwab gave no preview, so it may still refuse this order. The cause: {failure}"]
        rejects = self._remarks(result, "rejects")
        if rejects:
            raise Failure("rejected", f"Schwab would refuse the order: {' '.join(rejects)}")
        return [f"Schwab warns: {remark}" for remark in self._remarks(result, "reviews", "warns", "alerts")]

    async def prepare(self, order: BrokerOrder, timeout: float) -> str:
        now = int(self._clock())
        equal = await self._equal_orders(order, now, timeout)
        return BeforeSending(now, [row.text("orderId") for row in equal]).text()

    async def submit(self, order: BrokerOrder, timeout: float) -> OrderReport | str:
        reply = await self._send(self._submitting, "POST", "/orders", order_body(order), timeout)
        if reply.status in _REFUSALS:
            raise Failure("rejected", f"Schwab refused the order: {_reason(self._submitting, reply)}")
        self._submitting.api.check_outcome(reply, user_input=False)
        named = _ID_IN_LOCATION.search(reply.location)
        if named is None:
            raise Failure("outcome_unknown", "Schwab took the order, but did not say under which id.")
        return named[1]

    async def find(self, order: BrokerOrder, prepared: str, timeout: float) -> list[OrderReport]:
        before = BeforeSending.parse(prepared)
        equal = await self._equal_orders(order, before.at, timeout)
        return [self._report(row, "the list of orders") for row in equal if before.may_precede(row)]

    async def look_up(self, order_id: str, timeout: float) -> OrderReport:
        async with TimeLimit("Schwab", timeout).reading():
            reply = await self._reading.get_reply(await self._account_path(self._reading) + _order_path(order_id))
        report = self._report(Row(self._reading.api.decode(reply, dict[str, Any])), reply.route)
        if report.order_id != order_id:
            raise self._reading.api.bad_reply(reply.route, "it is not the order that was asked for")
        return report

    async def cancel(self, order_id: str, timeout: float) -> None:
        reply = await self._send(self._cancelling, "DELETE", _order_path(order_id), None, timeout)
        if reply.status not in _REFUSALS:  # which say that it is too late
            self._cancelling.api.check_outcome(reply, user_input=False)

    async def _send(self, client: SchwabClient, method: str, route: str, body: object, timeout: float) -> Reply:
        time_limit = TimeLimit("Schwab", timeout)
        async with time_limit.reading():
            path = await self._account_path(client) + route
        return await client.send(method, path, body, time_limit)

    async def _preview(self, body: object, timeout: float) -> Row:
        reply = await self._send(self._previewing, "POST", "/previewOrder", body, timeout)
        if reply.status in _REFUSALS:
            raise Failure("rejected", f"Schwab would refuse the order: {_reason(self._previewing, reply)}")
        preview = self._previewing.api.decode(reply, dict[str, Any])
        if not isinstance(preview.get("orderValidationResult"), dict):
            raise self._previewing.api.bad_reply(reply.route, "`orderValidationResult` is missing or mistyped")
        return Row(preview["orderValidationResult"])

    def _remarks(self, result: Row, *kinds: str) -> list[str]:
        """Each as a sentence, and only once."""
        sentences = []
        for remark in (row for kind in kinds for row in result.children(kind)):
            texts = (remark.text(field, limit=None) for field in ("activityMessage", "message", "validationRuleName"))
            text = self._previewing.api.redact(next(filter(None, texts), "It gives no reason."), limit=500)
            sentences.append(text if text.endswith((".", "?", "!", "…")) else f"{text}.")
        return list(dict.fromkeys(sentences))[:MAX_REMARKS]

    async def _equal_orders(self, order: BrokerOrder, around: int, timeout: float) -> list[Row]:
        body = order_body(order)
        # A second more at each end, because Schwab does not say whether the ends count.
        window = {
            "fromEnteredTime": query_time(around - SECONDS_BEFORE - 1),
            "toEnteredTime": query_time(around + SECONDS_AFTER + 1),
        }
        async with TimeLimit("Schwab", timeout).reading():
            reply = await self._reading.get_reply(f"{await self._account_path(self._reading)}/orders", window)
        listed = self._reading.api.decode(reply, list[Any])
        if len(listed) >= MAX_ROWS:
            raise self._reading.api.bad_reply(reply.route, f"it is cut off at {MAX_ROWS:,} orders")
        return equal_orders(listed, body)

    def _report(self, order: Row, route: str) -> OrderReport:
        try:
            return order_report(order, self._reading.api.redact)
        except UnreadableOrder as error:
            raise self._reading.api.bad_reply(route, str(error)) from None


def _order_path(order_id: str) -> str:
    return f"/orders/{path_segment('order_id', order_id)}"


def _reason(client: SchwabClient, refusal: Reply) -> str:
    """Its `message` is often general, and the cause is in `errors`, as text or as objects."""
    error = body_of(refusal)
    parts = [error.text("message", limit=None)]
    details = error.fields.get("errors")
    for detail in details if isinstance(details, list) else []:
        if isinstance(detail, str):
            parts.append(detail)
        else:
            parts.append(Row(detail).text("detail", limit=None) or Row(detail).text("title"))
    return client.api.redact("; ".join(filter(None, parts)), limit=500) or f"status {refusal.status}"
