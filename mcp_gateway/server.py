"""The MCP server, whatever its transport.

It is the SDK's low-level server, because the stock one wraps a text result and puts prose before an error.
"""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.apps import EXTENSION_ID

from mcp_gateway import answers
from mcp_gateway.callers import Caller, CallerOf, Context
from mcp_gateway.client_call import ClientCall
from mcp_gateway.failures import unexpected_as_failure
from mcp_gateway.resource import StatusResource
from mcp_gateway.tools import TOOLS, listing
from mcp_gateway.tools.tool import Answer, Tool
from portfolio.deadline import Deadline
from portfolio.results import no_database, read_only_account
from schemas.errors import Failure, printable
from schemas.rules.tool_arguments import refuse_only_unknown, sort_arguments

if TYPE_CHECKING:
    from portfolio.groups.service import AccountOrGroup

MAX_REQUEST_BYTES = 2**20
INSTRUCTIONS = (
    "Read portfolio_status before you reason about holdings or trade. Every answer is JSON. A failure is "
    '{"error": {"code", "message"}}: its message says what to do, and retry_after_s how long to wait. '
    "An answer with ignored_arguments was made without those arguments."
)


def create_server(
    caller_of: CallerOf, *, version: str, keeps_sessions: bool = True, stopping: asyncio.Event | None = None
) -> Server[Any]:
    """`keeps_sessions` says whether the transport can notify a client outside a request.

    Setting `stopping` ends the streams of notifications.
    """

    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        caller = caller_of(context)
        tools = listing(
            read_only=caller.read_only,
            token_may_write=caller.token_may_write,
            account_kind=caller.account_kind,
            has_database=caller.has_database,
            member_names=caller.member_names,
        )
        return types.ListToolsResult.model_validate({"tools": tools})

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        tool = TOOLS.get(params.name)
        if tool is None:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {printable(params.name, 60)}")
        try:
            answer = await _call(tool, params, context, caller_of(context))
        except Failure as failure:
            return types.CallToolResult(content=[types.TextContent(text=answers.text(failure.reply()))], is_error=True)
        if not isinstance(answer, str):
            return answer
        return types.CallToolResult(content=[types.TextContent(text=answer)], is_error=False)

    resource = StatusResource(caller_of, stopping)
    server = Server(
        "foliocast",
        version=version,
        instructions=INSTRUCTIONS,
        get_tool_input_schema=lambda name: None,  # no argument is mirrored in a header
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=resource.list,
        on_list_resource_templates=resource.list_templates,
        on_read_resource=resource.read,
        on_subscriptions_listen=resource.listen,
        on_subscribe_resource=resource.subscribe if keeps_sessions else None,
        on_unsubscribe_resource=resource.unsubscribe if keeps_sessions else None,
    )
    server.extensions[EXTENSION_ID] = {}
    server.middleware.clear()  # its one default entry makes OpenTelemetry spans that nothing here exports
    return server


async def _call(tool: Tool[Any], params: types.CallToolRequestParams, context: Context, caller: Caller) -> Answer:
    """The checks come first, so that a bad call neither waits for the service nor reaches NATS or the backend."""
    if not caller.token_may_write and not tool.read_only:
        raise Failure("unsupported", "This token can only read, so it changes nothing: no order and no alert.")
    if caller.read_only and tool.trades:
        raise read_only_account(caller.files)
    if tool.needs_database and not caller.has_database:
        raise no_database()
    with unexpected_as_failure(tool.name):
        arguments = sort_arguments(params.arguments or {}, tool.properties, strict=not tool.read_only)
        request = tool.parse(arguments.own)
        if tool.refuses_only_unknown:
            refuse_only_unknown(arguments, tool.properties)
        reachable = await caller.service()
        scope = await _selected(reachable, arguments.accounts, caller.deadline)
    client = ClientCall(context, params, caller.reached_by, reachable.name if reachable.is_group else None)
    with unexpected_as_failure(tool.name, may_have_traded=tool.trades):
        answer = await _run(tool, scope, request, caller.deadline, client)
    if not isinstance(answer, str):
        return answer
    if caller.member_names and tool.trades:
        answer = answers.with_field(answer, "account", scope.name)  # execute_trade needs it again
    return answers.with_field(answer, "ignored_arguments", arguments.ignored) if arguments.ignored else answer


async def _selected(scope: "AccountOrGroup", accounts: Mapping[str, str], deadline: Deadline) -> "AccountOrGroup":
    """`accounts` are the arguments that say which account is meant. The second is held to what the first selects."""
    for argument, account in accounts.items():
        scope = await scope.select(account, deadline, argument)
    return scope


async def _run(
    tool: Tool[Any], scope: "AccountOrGroup", request: object, deadline: Deadline, client: ClientCall
) -> Answer:
    if not scope.is_group:
        if tool.run_for_client is not None:
            return await tool.run_for_client(scope, request, deadline, client)
        assert tool.run is not None
        return await tool.run(scope, request, deadline)
    if tool.run_for_group is not None:
        return await tool.run_for_group(scope, request, deadline)
    names = [name for name, member in scope.members.items() if not (tool.trades and member.read_only)]
    raise Failure("invalid_request", f"{tool.name} is for one account. Say which in `account`: {', '.join(names)}.")
