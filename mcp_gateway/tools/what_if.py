"""The tool that values the account under other prices."""

from typing import Any

from mcp_gateway.tools.tool import Tool

TOOLS: list[Tool[Any]] = []
