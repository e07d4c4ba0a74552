"""Starts Alpaca's own MCP server, in its own environment, with every host pointed at the loopback backend.

Its trading host has no setting, so the constants are replaced. Read its source again before changing the version in
`scripts/bench`.
"""

import os
import sys

url = sys.argv[1]
os.environ.update(
    FASTMCP_CHECK_FOR_UPDATES="off",
    FASTMCP_LOG_LEVEL="WARNING",
    DATA_API_URL=url,
    ALPACA_API_KEY="benchmark",
    ALPACA_SECRET_KEY="benchmark",
    NO_PROXY="*",
)

from alpaca_mcp_server import readme_docs, server  # noqa: E402

server.TRADING_API_BASE_URLS.update(paper=url, live=url)
server.MARKET_DATA_BASE_URL = readme_docs.DEFAULT_README_MCP_URL = url
assert server._get_trading_base_url() == url
server.build_server().run(transport="stdio", show_banner=False)
