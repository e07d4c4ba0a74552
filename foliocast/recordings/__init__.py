"""Recordings: `lines` reads one, `player` applies it to paper accounts, and `rewind` makes one from a stream."""
