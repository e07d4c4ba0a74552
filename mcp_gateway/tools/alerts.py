"""The tools that set, list and delete alerts."""

from typing import Any

from mcp_gateway.tools.tool import Tool

TOOLS: list[Tool[Any]] = []
