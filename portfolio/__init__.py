"""The service layer: what a caller can do with an account. It takes and returns structs.

It knows nothing of MCP, HTTP routes or terminals. Start at `service.AccountService`. This file imports nothing,
because the MCP handshake uses the lighter modules here and must not wait for the NATS and HTTP clients to load.
"""
