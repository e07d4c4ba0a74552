"""A broker in small: a SQLite ledger, a source of prices, and the platform's HTTP routes on top of them.

`database`, `accounts` and `ledger` hold the money and import no web code; `app` serves them.
"""
