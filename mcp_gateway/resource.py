"""The resource `portfolio://status`, and subscriptions to it. A group also has one for each of its accounts."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from mcp import MCPError, types
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from mcp_gateway import answers, app_page
from mcp_gateway.callers import Caller, CallerOf, Context
from mcp_gateway.failures import unexpected_as_failure
from mcp_gateway.notifier import ChangeNotifier, Notify
from portfolio.deadline import Deadline
from runtime.tasks import Work, together
from schemas import wire
from schemas.errors import Failure, printable

if TYPE_CHECKING:
    from portfolio.groups.service import AccountOrGroup, GroupService
    from portfolio.service import AccountService

URI = "portfolio://status"
MAX_LISTENERS = 100
"""For one account or group, on one gateway."""
NOT_FOUND_BEFORE_2026 = -32002
CHECK_ACCESS_EVERY = 1.0

Run = Callable[[], Work[None]]


class StatusResource:
    """The handlers of MCP's resource requests. Once `stopping` is set, every stream of notifications ends."""

    def __init__(self, caller_of: CallerOf, stopping: asyncio.Event | None = None) -> None:
        self._caller_of = caller_of
        self._stopping = stopping or asyncio.Event()
        # How many clients are being notified: by an account's id, or by a group's name and the URI.
        self._listeners = Counter[object]()
        # By URI: the task that notifies the one client of a 2025 protocol, once it has subscribed.
        self._subscriptions: dict[str, asyncio.Task[object]] = {}

    async def list(self, context: Context, params: object) -> types.ListResourcesResult:
        members = _members_by_uri(self._caller_of(context))
        statuses = [_listing(uri, member) for uri, member in members.items()]
        return types.ListResourcesResult(resources=[*statuses, app_page.LISTING])

    async def list_templates(self, context: Context, params: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def read(self, context: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        if params.uri == app_page.URI:
            return app_page.contents()
        caller = self._caller_of(context)
        member = _member_at(context, caller, params.uri)
        with _as_protocol_error("Reading the resource"):
            text = await answers.read_status(_narrowed(await caller.service(), member), caller.deadline)
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=params.uri, mime_type="application/json", text=text)]
        )

    async def listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        """Since protocol 2026-07-28. Each stream has a bus of its own, so none hears of another's account."""
        bus = InMemorySubscriptionBus()
        stream = ListenHandler(bus)
        wanted = params.notifications.resource_subscriptions or ()
        # The stream lasts until the first of these tasks ends.
        tasks: list[asyncio.Task[object]] = [asyncio.create_task(self._stopping.wait())]
        try:
            for uri in _members_by_uri(self._caller_of(context)):
                if uri in wanted:
                    tasks.append(await self._follow(context, uri, partial(bus.publish, ResourceUpdated(uri))))
            for task in tasks:
                task.add_done_callback(lambda _: stream.close())
            return await stream(context, params)
        finally:
            for task in tasks:
                task.cancel()

    async def subscribe(self, context: Context, params: types.SubscribeRequestParams) -> types.EmptyResult:
        """The 2025 protocols, on stdio, where the server has one client."""
        following = await self._follow(context, params.uri, partial(context.session.send_resource_updated, params.uri))
        await self.unsubscribe(context, params)
        self._subscriptions[params.uri] = following
        return types.EmptyResult()

    async def unsubscribe(self, context: Context, params: Any) -> types.EmptyResult:
        if params.uri in self._subscriptions:
            self._subscriptions.pop(params.uri).cancel()
        return types.EmptyResult()

    async def _follow(self, context: Context, uri: str, notify: Notify) -> asyncio.Task[object]:
        """A task that reports each change from now on, and ends when the token is revoked."""
        caller = self._caller_of(context)
        member = _member_at(context, caller, uri)
        with _as_protocol_error("Subscribing"):
            scope = await caller.service()
            listened_to, run = await _begin(scope, member, caller, notify, caller.deadline)
            if self._listeners[listened_to] >= MAX_LISTENERS:
                raise Failure("rate_limited", f"This account has {MAX_LISTENERS} listeners. Close one.")
        task: asyncio.Task[object] = asyncio.create_task(_notify_through_reloads(scope, run, member, caller, notify))
        self._listeners[listened_to] += 1
        task.add_done_callback(lambda _: self._listeners.subtract([listened_to]))
        return task


async def _begin(
    scope: "AccountOrGroup", member: str | None, caller: Caller, notify: Notify, deadline: Deadline
) -> tuple[object, Run]:
    """Returns what is listened to, and what notifies the client from now on."""
    _narrowed(scope, member)  # raises if the member has left the group
    if scope.is_group:
        names = [member] if member else list(scope.members)
        return (scope.name, member), await _begin_with_members(scope, names, caller, notify, deadline)
    notifier = ChangeNotifier(scope, notify)
    return await notifier.begin(deadline), partial(notifier.run, partial(_account_again, caller, None))


async def _notify_through_reloads(
    scope: "AccountOrGroup", run: Run, member: str | None, caller: Caller, notify: Notify
) -> None:
    """Notify until the caller no longer reaches the resource. If a reload changes what that is, it is told so."""
    checked_version = caller.access_version()
    notifying = asyncio.create_task(run())
    try:
        while True:
            await asyncio.wait([notifying], timeout=CHECK_ACCESS_EVERY)
            if caller.access_version() == checked_version:
                if notifying.done():
                    return
                continue
            try:
                version = caller.access_version()
                found = await caller.find_again()
                if found is not scope:
                    notifying.cancel()
                    _, run = await _begin(found, member, caller, notify, found.new_deadline())
                    scope = found
                    notifying = asyncio.create_task(run())
                    await notify()
                checked_version = version
            except Failure as failure:
                if failure.code == "unauthorized":
                    return
                await asyncio.sleep(CHECK_ACCESS_EVERY)
    finally:
        notifying.cancel()


async def _begin_with_members(
    group: "GroupService", names: Sequence[str], caller: Caller, notify: Notify, deadline: Deadline
) -> Run:
    """Returns what notifies the client of them all from now on."""
    notifiers = {name: ChangeNotifier(group.members[name], notify) for name in names}

    async def begin(notifier: ChangeNotifier) -> None:
        with contextlib.suppress(Failure):
            await notifier.begin(deadline.halved())

    async def run() -> None:
        await together(
            *(each.run_for_member(partial(_account_again, caller, name)) for name, each in notifiers.items())
        )

    await together(*map(begin, notifiers.values()))
    return run


async def _account_again(caller: Caller, member: str | None) -> "AccountService":
    scope = _narrowed(await caller.find_again(), member)
    if scope.is_group:
        raise Failure("unauthorized", "The token now reaches a group.")
    return scope


def _narrowed(scope: "AccountOrGroup", member: str | None) -> "AccountOrGroup":
    if member is None:
        return scope
    if not scope.is_group or member not in scope.members:
        raise Failure("unauthorized", f"{member} has left the group.")
    return scope.members[member]


def _members_by_uri(caller: Caller) -> dict[str, str | None]:
    """Each of the caller's resources, with the name of its account. The first is of all that the caller reaches."""
    return {URI: None} | {f"{URI}/{quote(name, safe='')}": name for name in caller.member_names}


def _listing(uri: str, member: str | None) -> types.Resource:
    return types.Resource(
        uri=uri,
        name="portfolio_status" if member is None else f"portfolio_status of {member}",
        title="Portfolio status" if member is None else f"Portfolio status of {member}",
        description="The answer of the portfolio_status tool. Subscribe to hear when it changes.",
        mime_type="application/json",
    )


def _member_at(context: Context, caller: Caller, uri: str) -> str | None:
    members = _members_by_uri(caller)
    if uri not in members:
        code = types.INVALID_PARAMS if context.protocol_version in MODERN_PROTOCOL_VERSIONS else NOT_FOUND_BEFORE_2026
        raise MCPError(code, f"Resource not found: {printable(uri, 100)}. The portfolio is at {URI}.", {"uri": uri})
    return members[uri]


@contextlib.contextmanager
def _as_protocol_error(what: str) -> Iterator[None]:
    """A resource has no `isError`, so a failure becomes an error of the protocol, with the usual JSON as its data."""
    try:
        with unexpected_as_failure(what):
            yield
    except Failure as failure:
        data = wire.decode(wire.encode(failure.reply()), dict[str, Any])
        raise MCPError(types.INTERNAL_ERROR, str(failure), data) from None
