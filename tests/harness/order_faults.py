"""Faults between the gate and a `GatedAccount`'s backend, and the orders which that holds, alike for every kind."""

import contextlib
from collections import Counter

from backends.http import HttpPool
from backends.platform import PlatformBackend
from tests.harness.adapters import snapshot_of
from tests.harness.broker_trading import DROP, OrderRequest
from tests.harness.gated import PaperAccount
from tests.harness.paper import whole_activity
from tests.harness.platform import reply


@contextlib.contextmanager
def hooked(account, on_arrival=None, on_taken=None):
    """The hooks are those of `Trading`. At the paper backend a confirm is a submit, and has an `order_id`."""
    backend = account.backend
    if isinstance(account, PaperAccount):
        with backend.hooked(_paper_hook(backend, on_arrival, on_taken)):
            yield
        return
    backend.on_arrival = on_arrival
    backend.on_taken = on_taken
    try:
        yield
    finally:
        backend.on_arrival = None
        backend.on_taken = None


def _paper_hook(platform, on_arrival, on_taken):
    async def hook(request):
        if request.method != "DELETE" and not request.route.endswith("/confirm"):
            return None
        trade_id = request.route.removesuffix("/confirm").rpartition("/")[2]
        asked = OrderRequest("cancel" if request.method == "DELETE" else "submit", order_id=trade_id)

        async def app(scope, receive, send):
            messages = []

            async def keep(message):
                messages.append(message)

            fault = await on_arrival(asked) if on_arrival else None
            if fault is None:
                await platform.app(scope, receive, keep)
                fault = await on_taken(asked) if on_taken else None
            if fault is None:
                for message in messages:
                    await send(message)
            elif fault == DROP:  # the server closes a connection whose reply is left unfinished
                await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"99")]})
            else:
                await reply({"detail": "a fault that the test asked for"}, fault)(scope, receive, send)

        return app

    return hook


def quantity_sent(body):
    """Of an order for one instrument, at either broker."""
    return int(body["qty"] if "qty" in body else body["orderLegCollection"][0]["quantity"])


async def orders_held(account):
    """How many orders of each quantity the backend has taken. The paper backend's cancelled ones are left out."""
    if not isinstance(account, PaperAccount):
        return Counter(int(order.quantity) for order in account.backend.held_orders)
    async with contextlib.AsyncExitStack() as stack:
        pool = HttpPool()
        stack.push_async_callback(pool.close)
        backend = PlatformBackend(pool, account.backend.url, "gated-token", clock=account.clock)
        filled = [fill.trade.quantity for page in await whole_activity(backend) for fill in page.fills]
        pending = (await snapshot_of(backend))["pending_trades"]
    return Counter(map(int, filled + [row["quantity"] for row in pending if row["stage"] == "working"]))


def outcome(answer):
    """The status of an answer, or the code of an error."""
    return answer.get("status") or answer["code"]
