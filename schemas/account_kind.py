"""What kind of account a gateway trades on, which decides what an agent is told that it can do."""

from collections.abc import Iterable
from typing import Literal

AccountKind = Literal["paper_simulated", "paper_real", "platform", "broker", "unknown"]
"""A paper account on simulated or on real prices, an account on another platform or at a broker, or not yet known."""
FileShare = Literal["none", "some", "all"]
"""How many of a caller's accounts are positions exports, which no setting lets trade."""


def kind_of(price_source: str | None) -> AccountKind:
    """From the field of `/account` that only a paper backend has."""
    if price_source is None:
        return "platform"
    return "paper_simulated" if price_source == "simulated" else "paper_real"


def common_kind(kinds: Iterable[AccountKind]) -> AccountKind:
    """What an agent is told of several accounts. What is said of an unknown one covers every kind."""
    distinct = set(kinds)
    return distinct.pop() if len(distinct) == 1 else "unknown"


def file_share(are_files: Iterable[bool]) -> FileShare:
    distinct = set(are_files)
    if True not in distinct:
        return "none"
    return "some" if False in distinct else "all"
