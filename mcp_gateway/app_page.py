"""The web page as an MCP App: a resource that a client shows beside the answer of `show_portfolio`."""

from mcp import types
from mcp.server.apps import APP_MIME_TYPE

from web.page import page

URI = "ui://foliocast/portfolio"

LISTING = types.Resource(
    uri=URI,
    name="portfolio_view",
    title="Portfolio view",
    description="What show_portfolio shows.",
    mime_type=APP_MIME_TYPE,
)


def contents() -> types.ReadResourceResult:
    """It holds nothing of any account, and needs no more than a host's default content security policy."""
    html = types.TextResourceContents(
        uri=URI, mime_type=APP_MIME_TYPE, text=page("chat").html, _meta={"ui": {"prefersBorder": True}}
    )
    return types.ReadResourceResult(contents=[html])
