"""Alpaca, read-only.

`broker` holds its settings and its record, `account` and `market` make the requests, `parsing` reads the replies, and
`stream` receives order updates. This module imports nothing, because every command loads it with the registry.
"""
