"""The resource `portfolio://status`, and notifications that it has changed."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from mcp import MCPError, types
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from msgspec.structs import replace

from mcp_gateway.visits import Context, Reception
from schemas import wire
from schemas.errors import Failure, NatsUnavailable, printable
from schemas.snapshot import Snapshot

if TYPE_CHECKING:
    from mcp_gateway.desk import Desk

URI = "portfolio://status"
MAX_LISTENERS = 100
"""For one account, on one gateway."""
CHECK_TOKEN_EVERY = 2.0
NOT_FOUND_BEFORE_2026 = -32002

Notify = Callable[[], Awaitable[None]]


class StatusResource:
    def __init__(self, reception: Reception) -> None:
        self._reception = reception
        self._listeners = Counter[str]()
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
        call = self._reception.call(context)
        try:
            text = (await (await self._reception.desk(context, call)).read(call)).status()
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
        call, seen = self._reception.call(context), None
        try:
            desk = await self._reception.desk(context, call)
            account_id = await desk.identity.account_id(call)
        except Failure as failure:
            raise _protocol_error(failure) from None
        with contextlib.suppress(NatsUnavailable):
            seen = (await desk.store.read(account_id)).value
        if self._listeners[account_id] >= MAX_LISTENERS:
            raise _protocol_error(Failure("rate_limited", f"This account has {MAX_LISTENERS} listeners. Close one."))
        follower = _Follower(self._reception, context, account_id, seen, notify)
        task = asyncio.create_task(follower.run(desk))
        self._listeners[account_id] += 1
        task.add_done_callback(lambda _: self._listeners.subtract([account_id]))
        return task


class _Follower:
    def __init__(self, reception: Reception, context: Context, account_id: str, seen: Snapshot | None, notify: Notify):
        self._reception, self._context, self._account_id = reception, context, account_id
        self._seen, self._notify = seen, notify

    async def run(self, desk: "Desk") -> None:
        while True:
            relaying = asyncio.create_task(self._relay(desk))
            try:
                while not relaying.done():
                    await asyncio.sleep(CHECK_TOKEN_EVERY)
                    if await desk.identity.refused():
                        return
            finally:
                relaying.cancel()
            with contextlib.suppress(Failure):  # the embedded stack was started anew, and the gateway moved with it
                desk = await self._reception.desk(self._context, self._reception.call(self._context))

    async def _relay(self, desk: "Desk") -> None:
        async with contextlib.aclosing(desk.store.watch(self._account_id)) as snapshots:
            async for snapshot in snapshots:
                seen, self._seen = self._seen, snapshot
                if (seen is None or _differs(seen, snapshot)) and desk.identity.trusted:
                    await self._notify()


def _differs(old: Snapshot, new: Snapshot) -> bool:
    """A rebuild that found nothing new is no change. If it were, a client that reads on each would never stop."""
    same_age = replace(new, freshness=old.freshness, account=replace(new.account, as_of=old.account.as_of))
    return same_age != old or new.freshness.event_time != old.freshness.event_time


def _check_uri(context: Context, uri: str) -> None:
    if uri != URI:
        code = types.INVALID_PARAMS if context.protocol_version in MODERN_PROTOCOL_VERSIONS else NOT_FOUND_BEFORE_2026
        raise MCPError(code, f"Resource not found: {printable(uri, 100)}. The only one is {URI}.", {"uri": uri})


def _protocol_error(failure: Failure) -> MCPError:
    return MCPError(types.INTERNAL_ERROR, str(failure), wire.decode(wire.encode(failure.reply()), dict[str, Any]))
