"""The resource `portfolio://status`, and notifications that it has changed."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

from mcp import MCPError, types
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from msgspec.structs import replace

from mcp_gateway import answers
from mcp_gateway.callers import CallerOf, Context
from mcp_gateway.failures import unexpected_as_failure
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
    """The handlers of MCP's resource requests. Once `stopping` is set, every stream of notifications ends."""

    def __init__(self, caller_of: CallerOf, stopping: asyncio.Event | None = None) -> None:
        self._caller_of = caller_of
        self._stopping = stopping or asyncio.Event()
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
        with _as_protocol_error("Reading the resource"):
            text = await answers.read_status(await caller.service(), caller.deadline)
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=URI, mime_type="application/json", text=text)]
        )

    async def listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        """Since protocol 2026-07-28. Each stream has a bus of its own, so none hears of another's account."""
        bus = InMemorySubscriptionBus()
        stream = ListenHandler(bus)
        # The stream lasts until the first of these tasks ends.
        tasks: list[asyncio.Task[object]] = []
        if URI in (params.notifications.resource_subscriptions or ()):
            tasks.append(await self._follow(context, lambda: bus.publish(ResourceUpdated(URI))))
        tasks.append(asyncio.create_task(self._stopping.wait()))
        for task in tasks:
            task.add_done_callback(lambda _: stream.close())
        try:
            return await stream(context, params)
        finally:
            for task in tasks:
                task.cancel()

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
        with _as_protocol_error("Subscribing"):
            service = await caller.service()
            account_id = await service.token_check.account_id(caller.deadline)
            seen = await service.stored_snapshot(account_id)
            if self._listeners[account_id] >= MAX_LISTENERS:
                raise Failure("rate_limited", f"This account has {MAX_LISTENERS} listeners. Close one.")
        task = asyncio.create_task(_ChangeNotifier(service, account_id, seen, notify).run(caller.find_again))
        self._listeners[account_id] += 1
        task.add_done_callback(lambda _: self._listeners.subtract([account_id]))
        return task


class _ChangeNotifier:
    """Notifies one client of each snapshot that differs from the one before."""

    def __init__(self, service: "AccountService", account_id: str, seen: Snapshot | None, notify: Notify) -> None:
        self._service = service
        self._account_id = account_id
        self._seen = seen
        self._notify = notify

    async def run(self, find_again: Callable[[], Awaitable["AccountService"]]) -> None:
        """Returns when the token is revoked."""
        while True:
            try:
                with unexpected_as_failure("Notifying a client"):
                    await self._watch_while_allowed()
                    # A watch ends with its connection: the embedded stack was started anew, and the gateway moved.
                    await self._move_to(await find_again())
            except Failure as failure:
                if failure.code == "unauthorized":
                    return

    async def _move_to(self, service: "AccountService") -> None:
        # On the new stack, the embedded paper account may be another one.
        self._account_id = await service.token_check.account_id(service.new_deadline())
        self._service = service

    async def _watch_while_allowed(self) -> None:
        """Takes at least `CHECK_TOKEN_EVERY`, so that `run` cannot spin on a watch that ends at once."""
        watching = asyncio.create_task(self._watch())
        try:
            while True:
                await asyncio.sleep(CHECK_TOKEN_EVERY)
                if watching.done():
                    break
                if await self._service.token_check.refused():
                    raise Failure("unauthorized", "The token was revoked.")
        finally:
            watching.cancel()
        if watching.exception():
            log.warning("A client's notifications were interrupted: %r", watching.exception())

    async def _watch(self) -> None:
        async with contextlib.aclosing(self._service.watch(self._account_id)) as snapshots:
            async for snapshot in snapshots:
                # A change that is held back is not marked as seen, so the next snapshot reports it.
                if not self._service.token_check.trusted:
                    continue
                changed = self._seen is None or _differs(self._seen, snapshot)
                self._seen = snapshot
                if changed:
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


@contextlib.contextmanager
def _as_protocol_error(what: str) -> Iterator[None]:
    """A resource has no `isError`, so a failure becomes an error of the protocol, with the usual JSON as its data."""
    try:
        with unexpected_as_failure(what):
            yield
    except Failure as failure:
        data = wire.decode(wire.encode(failure.reply()), dict[str, Any])
        raise MCPError(types.INTERNAL_ERROR, str(failure), data) from None
