"""The MCP tools and the resource.

`server`, `tools` and `stdio` import neither NATS nor HTTP clients, so the handshake need not wait for them.
`desk` joins what a call then needs: `identity`, `reader` and `trader`.
"""
