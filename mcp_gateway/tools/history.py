"""The tools that read the account's past."""

from typing import Any

from mcp_gateway.tools.tool import Tool

TOOLS: list[Tool[Any]] = []
