"""The embedded broker: a SQLite ledger, a source of prices, and the platform's HTTP routes on top of them.

`ledger` keeps the books, `order_book` takes an order from its plan to its end, and `matcher` does what time and prices
bring about. None has SQL or web code. `repository` holds the queries, and `tables` the schema. `app` serves the routes,
`publisher` announces the events, and `guards` and `file_guard` watch the clock and the database's file.
"""
