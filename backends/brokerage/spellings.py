"""Choosing among the names that a broker may have for one instrument."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def first_known(candidates: Mapping[K, Sequence[str]], by_name: Mapping[str, V]) -> dict[K, V]:
    """For each key, what `by_name` has under the first of its names. A key with no known name is left out."""
    found = {}
    for key, names in candidates.items():
        known = [name for name in names if name in by_name]
        if known:
            found[key] = by_name[known[0]]
    return found
