"""A broker's positions export as a read-only account.

The settings import `source` before the MCP handshake, so this module imports nothing.
"""
