"""Likely typing slips in a recording: in a line's `keys`, and `repeats` or `dates` that do not fit earlier lines."""
