"""Recordings: `lines` reads one, `player` applies it to paper accounts, and `rewind` makes one from a stream.

`keys` and `repeats` find the typing slips that `lines` warns of.
"""
