"""What an account would be worth after some trades and a move of the market. No function here does any I/O.

`request` reads the arguments, and `prices` says what market data they need beside the snapshot. `account` then makes
the trades once, and values the result under any number of scenarios.
"""
