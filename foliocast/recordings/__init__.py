"""The recording format: `reading` gives a file's `lines`, and `rewind` makes them from an account's events.

`slips` finds the typing slips that `reading` warns of. `origins` checks that the account to be recorded is not another
backend's.
"""
