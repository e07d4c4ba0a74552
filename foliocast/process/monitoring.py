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
    NATS_CONNECTED.set_function(connected)
    metrics = make_asgi_app()

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        answers: dict[str, ASGIApp] = {
            "/metrics": metrics,
            "/healthz": PlainTextResponse("alive\n"),
            "/readyz": PlainTextResponse("ready\n") if ready() else PlainTextResponse("not ready\n", 503),
        }
        await answers.get(scope["path"], PlainTextResponse("Try /metrics, /healthz or /readyz.\n", 404))(
            scope, receive, send
        )

    with serving.listen(*address) as listener:
        async with serving.serving(app, listener):
            log.info("Metrics are at %s/metrics.", serving.origin(listener))
            yield
