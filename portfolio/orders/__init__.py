"""The gate that every order passes where there is a database: check the rules, wait for approval, audit, send.

Begin at `gate`. `planning`, `confirming` and `cancelling` are its three calls, and `oversight` is what a person does.
The rules themselves are pure functions in `schemas.rules.gate`.
"""
