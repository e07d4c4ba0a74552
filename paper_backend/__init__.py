"""The embedded broker: a SQLite ledger, a source of prices, and the platform's HTTP routes on top of them.

`accounts` and `ledger` hold the rules for money, and have no SQL and no web code. `repository` holds the queries, and
`database` the schema. `app` serves the routes. `settlement` and `publisher` run in the background, and
`guards` and `file_guard` watch the clock and the database's file.
"""
