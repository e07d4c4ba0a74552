"""Each account's history. The workers write it through `recording` and `backfill`, and the gateways read it.

Every function takes the account's number. One that writes expects the account to be locked.
"""
