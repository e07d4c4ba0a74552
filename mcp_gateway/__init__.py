"""MCP on top of the service layer: the tools, the resource, and the two transports.

What the handshake on stdio needs imports neither NATS nor HTTP clients, which take a third of a second to load.
So those modules import `AccountService` only for type checking.
"""
