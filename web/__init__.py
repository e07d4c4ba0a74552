"""The web page: its files in `static`, and the server of `foliocast web`. It is also the gateway's MCP App."""
