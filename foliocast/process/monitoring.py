"""`--metrics`: Prometheus metrics, and the two probes."""

import contextlib
import logging
from collections.abc import AsyncIterator, Callable

from prometheus_client import Gauge, make_asgi_app
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from foliocast.process import serving

log = logging.getLogger(__name__)

NATS_CONNECTED = Gauge("foliocast_nats_connected", "1 while this process is connected to NATS.")


@contextlib.asynccontextmanager
async def monitored(
    address: tuple[str, int], *, ready: Callable[[], bool], connected: Callable[[], bool]
) -> AsyncIterator[None]:
    """Serve `/metrics`, `/healthz` and `/readyz` at `address` while the block runs."""
    NATS_CONNECTED.set_function(connected)
    metrics: ASGIApp = make_asgi_app()

    def route(path: str) -> ASGIApp:
        if path == "/metrics":
            return metrics
        if path == "/healthz":
            return PlainTextResponse("alive\n")
        if path == "/readyz":
            return PlainTextResponse("ready\n") if ready() else PlainTextResponse("not ready\n", 503)
        return PlainTextResponse("Try /metrics, /healthz or /readyz.\n", 404)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        respond = route(scope["path"])
        await respond(scope, receive, send)

    # Scrapers and probes need few connections, and the process's own work needs the file handles.
    max_connections = serving.claim_file_handles() // 16
    with serving.listen(*address) as listener:
        async with serving.serving(app, listener, max_connections=max_connections):
            log.info("Metrics are at %s/metrics.", serving.origin(listener))
            yield
