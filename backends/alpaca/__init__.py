"""Alpaca.

`broker` holds its settings and its record. `account` reads the account, with `orders` for what is pending and
`transfers` for the day's gain; `activity_pages`, `entries` and `daily_equity` read its past; `market` and `quotes` read
market data; `stream` receives order updates. `trading` places orders, which `order_body` writes and `order_reports`
reads. This module imports nothing, because every command loads it with the registry.
"""
