"""Recordings: `lines` reads one, `player` applies it to paper accounts, and `rewind` makes one from a stream.

`keys`, `repeats`, `dates` and `spelling` find the typing slips that `lines` warns of. `origins` checks that the account
to be recorded is not another backend's.
"""
