"""Schwab.

`broker` holds its settings and its record. `account` requests what `balances`, `positions`, `orders` and `transactions`
read, and `market` what `prices` reads. `activity_pages` requests the past, which `entries` reads; `kinds` says what a
transaction is. `stream` receives account activity. `login` obtains the user's tokens, and `tokens` refreshes them.
`trading` places orders, which `order_body` writes, `order_reports` reads and `lost_orders` finds again. This module
imports nothing, because every command loads it with the registry.
"""
