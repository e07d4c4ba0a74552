"""`foliocast web`."""

import contextlib
import ipaddress
import logging
import webbrowser

from foliocast.bootstrap.connector import Connector
from foliocast.commands.oversight_access import user_name
from foliocast.process import Address, serving
from foliocast.settings import Settings
from foliocast.settings.reloading import SettingsWatcher
from portfolio.deadline import Deadline
from portfolio.groups.service import AccountOrGroup
from runtime.threads import in_daemon_thread
from schemas.errors import Failure
from web.access import Access
from web.app import WebApp

log = logging.getLogger(__name__)


class ConnectedSource:
    """Implements the page's `Source`, for the account or the group that the settings name."""

    def __init__(self, connector: Connector, settings: Settings) -> None:
        self._connector = connector
        self._timeout = settings.service.timeout
        self._entry = settings.own_entry()

    def new_deadline(self) -> Deadline:
        return Deadline.after(self._timeout)

    async def scope(self, deadline: Deadline) -> AccountOrGroup:
        return (await self._connector.connections(deadline)).service_at(self._entry)

    def outage(self) -> Failure | None:
        if self.was_stopped():
            return Failure("backend_unavailable", "foliocast has been stopped.")
        if not self._connector.stack.alive:
            return Failure("backend_unavailable", "foliocast's stack has ended, and is being started again.")
        if not self._connector.nats_connected:
            return Failure("backend_unavailable", "NATS cannot be reached, so a trade may show late or not at all.")
        return None

    def was_stopped(self) -> bool:
        return self._connector.stack.was_stopped


async def serve_page(settings: Settings, address: Address, *, opens_browser: bool) -> None:
    """Until cancelled."""
    settings.require_backend()
    settings.own_scope()  # refuses several accounts before anything starts
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(serving.listen(*address))
        connector = await stack.enter_async_context(contextlib.aclosing(Connector(settings)))
        await connector.open()
        host, port = listener.getsockname()[:2]
        access = Access(port, [*settings.allowed_hosts, *serving.host_names(address[0]), *serving.host_names(host)])
        app = WebApp(ConnectedSource(connector, settings), access, f"{user_name()} on the web page")
        await stack.enter_async_context(serving.serving(app, listener))
        stack.callback(app.stop)  # added after the listener, so that it runs before that stops

        listening_on = ipaddress.ip_address(host)
        origin = f"http://localhost:{port}" if listening_on.is_unspecified else serving.origin(listener)
        print(f"{origin}/?key={access.key}", flush=True)
        if not listening_on.is_loopback:
            log.warning("Other machines can reach the page, and its secret travels in the clear. Put TLS before it.")
        if opens_browser:
            link = f"{origin}/?key={access.single_use_key()}"
            in_daemon_thread(lambda: webbrowser.open(link), "browser")  # some return only when they are closed
        await SettingsWatcher(lambda: connector.settings, connector.take).run()
