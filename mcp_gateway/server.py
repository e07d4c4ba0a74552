"""The MCP server, whatever its transport.

It is the SDK's low-level server, because the stock one wraps a text result and puts prose before an error.
"""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from mcp_gateway.policy import Call, Policy
from mcp_gateway.tools import TOOLS
from schemas import wire
from schemas.errors import Failure, printable
from schemas.times import Clock

if TYPE_CHECKING:
    from mcp_gateway.desk import Desk

Context = ServerRequestContext[Any, Any]
FindDesk = Callable[[Context, Call], Awaitable["Desk"]]

INSTRUCTIONS = (
    "Read portfolio_status before you reason about holdings or trade. Every answer is JSON. A failure is "
    '{"error": {"code", "message"}}: its message says what to do, and retry_after_s how long to wait.'
)


def create_server(find_desk: FindDesk, policy: Policy, clock: Clock, *, version: str) -> Server[Any]:
    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        offered = {name: tool for name, tool in TOOLS.items() if tool.read_only or not policy.read_only}
        return types.ListToolsResult.model_validate({"tools": [tool.listing(name) for name, tool in offered.items()]})

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        call = Call.starting(clock(), policy.timeout)
        if (tool := TOOLS.get(params.name)) is None:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {printable(params.name, 60)}")
        try:
            if policy.read_only and not tool.read_only:
                raise Failure("unsupported", "This gateway is read-only, so it places no trades.")
            work = tool.accept(params.arguments or {})
            text, failed = await work(await find_desk(context, call), call), False
        except Failure as failure:
            text, failed = wire.encode(failure.reply()).decode(), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    return Server(
        "foliocast", version=version, instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )
