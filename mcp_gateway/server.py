"""The MCP server, whatever its transport.

It is the SDK's low-level server, because the stock one wraps a text result and puts prose before an error.
"""

from typing import Any

from mcp import MCPError, types
from mcp.server import Server

from mcp_gateway.resource import StatusResource
from mcp_gateway.tools import TOOLS, listing
from mcp_gateway.visits import Context, Reception
from schemas import wire
from schemas.errors import Failure, printable

MAX_REQUEST_BYTES = 2**20
INSTRUCTIONS = (
    "Read portfolio_status before you reason about holdings or trade. Every answer is JSON. A failure is "
    '{"error": {"code", "message"}}: its message says what to do, and retry_after_s how long to wait.'
)


def create_server(reception: Reception, *, version: str, keeps_sessions: bool = True) -> Server[Any]:
    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": listing(read_only=reception.read_only(context))})

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        call = reception.call(context)
        if (tool := TOOLS.get(params.name)) is None:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {printable(params.name, 60)}")
        try:
            if not tool.read_only and reception.read_only(context):
                raise Failure("unsupported", "This account is read-only here, so no trade can be placed through it.")
            work = tool.accept(params.arguments or {})
            text, failed = await work(await reception.desk(context, call), call), False
        except Failure as failure:
            text, failed = wire.encode(failure.reply()).decode(), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    resource = StatusResource(reception)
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
    server.middleware.clear()  # its one default entry makes OpenTelemetry spans that nothing here exports
    return server
