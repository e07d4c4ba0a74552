"""The resource `portfolio://status`, and notifications that it has changed."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from mcp import MCPError, types
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from msgspec.structs import replace

from mcp_gateway import answers
from mcp_gateway.callers import CallerOf, Context
from schemas import wire
from schemas.errors import Failure, printable
from schemas.snapshot import Snapshot

if TYPE_CHECKING:
    from portfolio.service import AccountService

log = logging.getLogger(__name__)

URI = "portfolio://status"
MAX_LISTENERS = 100
"""For one account, on one gateway."""
CHECK_TOKEN_EVERY = 2.0
NOT_FOUND_BEFORE_2026 = -32002

Notify = Callable[[], Awaitable[None]]


class StatusResource:
    """The handlers of MCP's resource requests."""

    def __init__(self, caller_of: CallerOf) -> None:
        self._caller_of = caller_of
        # By account: how many clients are being notified.
        self._listeners = Counter[str]()
        # The task that notifies the one client of a 2025 protocol, once it has subscribed.
        self._subscription: asyncio.Task[None] | None = None

    async def list(self, context: Context, params: object) -> types.ListResourcesResult:
        resource = types.Resource(
            uri=URI,
            name="portfolio_status",
            title="Portfolio status",
            description="The answer of the portfolio_status tool. Subscribe to hear when it changes.",
            mime_type="application/json",
        )
        return types.ListResourcesResult(resources=[resource])

    async def list_templates(self, context: Context, params: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def read(self, context: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        _check_uri(context, params.uri)
        caller = self._caller_of(context)
        try:
            text = await answers.read_status(await caller.service(), caller.deadline)
        except Failure as failure:
            raise _protocol_error(failure) from None
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=URI, mime_type="application/json", text=text)]
        )

    async def listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        """Since protocol 2026-07-28. Each stream has a bus of its own, so none hears of another's account."""
        bus = InMemorySubscriptionBus()
        stream = ListenHandler(bus)
        if URI not in (params.notifications.resource_subscriptions or ()):
            return await stream(context, params)
        following = await self._follow(context, lambda: bus.publish(ResourceUpdated(URI)))
        following.add_done_callback(lambda _: stream.close())
        try:
            return await stream(context, params)
        finally:
            following.cancel()

    async def subscribe(self, context: Context, params: types.SubscribeRequestParams) -> types.EmptyResult:
        """The 2025 protocols, on stdio, where the server has one client."""
        _check_uri(context, params.uri)
        following = await self._follow(context, lambda: context.session.send_resource_updated(URI))
        await self.unsubscribe(context, params)
        self._subscription = following
        return types.EmptyResult()

    async def unsubscribe(self, context: Context, params: Any) -> types.EmptyResult:
        if self._subscription and params.uri == URI:
            self._subscription.cancel()
        return types.EmptyResult()

    async def _follow(self, context: Context, notify: Notify) -> asyncio.Task[None]:
        """A task that reports each change from now on, and ends when the token is revoked."""
        caller = self._caller_of(context)
        try:
            service = await caller.service()
            account_id = await service.token_check.account_id(caller.deadline)
        except Failure as failure:
            raise _protocol_error(failure) from None
        seen = await service.stored_snapshot(account_id)
        if self._listeners[account_id] >= MAX_LISTENERS:
            raise _protocol_error(Failure("rate_limited", f"This account has {MAX_LISTENERS} listeners. Close one."))
        notifier = _ChangeNotifier(account_id, seen, notify)
        task = asyncio.create_task(notifier.run(service, lambda: self._caller_of(context).service()))
        self._listeners[account_id] += 1
        task.add_done_callback(lambda _: self._listeners.subtract([account_id]))
        return task


class _ChangeNotifier:
    """Notifies one client of each snapshot that differs from the one before."""

    def __init__(self, account_id: str, seen: Snapshot | None, notify: Notify) -> None:
        self._account_id = account_id
        self._seen = seen
        self._notify = notify

    async def run(self, service: "AccountService", find_again: Callable[[], Awaitable["AccountService"]]) -> None:
        """Returns when the token is revoked."""
        while True:
            watching = asyncio.create_task(self._watch(service))
            try:
                while not watching.done():
                    await asyncio.sleep(CHECK_TOKEN_EVERY)
                    if await service.token_check.refused():
                        return
            finally:
                watching.cancel()
            if watching.exception():
                log.warning("A client's notifications were interrupted: %r", watching.exception())
            # A watch ends with its connection: the embedded stack was started anew, and the gateway moved with it.
            with contextlib.suppress(Failure):
                service = await find_again()

    async def _watch(self, service: "AccountService") -> None:
        async with contextlib.aclosing(service.watch(self._account_id)) as snapshots:
            async for snapshot in snapshots:
                changed = self._seen is None or _differs(self._seen, snapshot)
                self._seen = snapshot
                if changed and service.token_check.trusted:
                    await self._notify()


def _differs(old: Snapshot, new: Snapshot) -> bool:
    """A rebuild that found nothing new is no change. If it were, a client that reads on each would never stop."""
    if new.freshness.event_time != old.freshness.event_time:
        return True
    with_old_times = replace(new, freshness=old.freshness, account=replace(new.account, as_of=old.account.as_of))
    return with_old_times != old


def _check_uri(context: Context, uri: str) -> None:
    if uri != URI:
        code = types.INVALID_PARAMS if context.protocol_version in MODERN_PROTOCOL_VERSIONS else NOT_FOUND_BEFORE_2026
        raise MCPError(code, f"Resource not found: {printable(uri, 100)}. The only one is {URI}.", {"uri": uri})


def _protocol_error(failure: Failure) -> MCPError:
    return MCPError(types.INTERNAL_ERROR, str(failure), wire.decode(wire.encode(failure.reply()), dict[str, Any]))
