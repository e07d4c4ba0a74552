"""Splitting symbols among requests, since a broker takes only so many in one."""

from collections.abc import Sequence


def batches(symbols: Sequence[str], size: int) -> list[Sequence[str]]:
    """`symbols` in order, at most `size` at a time."""
    return [symbols[start : start + size] for start in range(0, len(symbols), size)]
