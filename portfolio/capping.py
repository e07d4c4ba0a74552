"""A snapshot that is cut down to the size of one answer."""

from typing import Generic, NamedTuple

from msgspec.structs import replace

from portfolio import pending, positions
from portfolio.positions import SnapshotT
from schemas.groups import GroupSnapshot
from schemas.snapshot import Notice


class Capped(NamedTuple, Generic[SnapshotT]):
    """The snapshot warns of all that is left out."""

    snapshot: SnapshotT
    omitted: dict[str, int]
    """The counts that the answer adds, by their fields' names."""


def capped(snapshot: SnapshotT, most: int) -> Capped[SnapshotT]:
    """With no more than `most` positions, and as many pending trades. 0 is no limit."""
    omitted = {}
    position_count = len(snapshot.positions)
    if 0 < most < position_count:
        omitted["omitted_positions"] = position_count - most
        message = (
            f"The {position_count - most:,} smallest of {position_count:,} positions are left out. "
            "The summary covers them all, and list_positions pages through them."
        )
        snapshot = with_omitted_warning(positions.with_largest_positions(snapshot, most), message)
        # Each combined position stands for two rows or more, so only a group with too many rows has too many of these.
        if isinstance(snapshot, GroupSnapshot) and len(snapshot.combined_positions) > most // 2:
            omitted["omitted_combined"] = len(snapshot.combined_positions) - most // 2
            message = f"So are the {omitted['omitted_combined']:,} smallest combined positions."
            largest = positions.largest(snapshot.combined_positions, most // 2)
            snapshot = with_omitted_warning(replace(snapshot, combined_positions=largest), message)
    pending_count = len(snapshot.pending_trades)
    if 0 < most < pending_count:
        kept = pending.most_important(snapshot.pending_trades, most)
        omitted["omitted_pending"] = pending_count - len(kept)
        message = (
            f"{pending_count - len(kept):,} of {pending_count:,} pending trades are left out. "
            "list_positions with `pending: true` pages through them all."
        )
        snapshot = with_omitted_warning(replace(snapshot, pending_trades=kept), message)
    return Capped(snapshot, omitted)


def with_omitted_warning(snapshot: SnapshotT, message: str) -> SnapshotT:
    warnings = [*snapshot.summary.warnings, Notice("omitted", message)]
    return replace(snapshot, summary=replace(snapshot.summary, warnings=warnings))
