"""From the members' reads to the group's."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from portfolio.groups.repeats import repeats_among
from portfolio.results import SnapshotRead
from schemas.errors import Failure
from schemas.groups import GroupSnapshot
from schemas.rules.assembly import with_warning
from schemas.rules.groups.member_answers import MemberAnswers
from schemas.rules.groups.snapshots import combine
from schemas.snapshot import Notice, Snapshot

T = TypeVar("T")
Reads = Mapping[str, SnapshotRead | Failure]
"""Of every member, by name."""

STALE = Notice("stale", "Its backend is failing, so its figures are old.")


class Summed(NamedTuple):
    """A group's snapshot, and the members' that it is made of."""

    snapshot: GroupSnapshot
    answers: MemberAnswers[Snapshot]


class SnapshotCombiner:
    """Adds the members' snapshots up. While they stay the same it returns the same object, which is encoded once."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._last: tuple[Reads, Summed] | None = None

    def of(self, reads: Reads, ids: Mapping[str, str | None]) -> Summed:
        """`ids` are those that the backends have told. Raises `Failure` if no member could be read."""
        if self._last is None or not all(map(_is_same_read, self._last[0].values(), reads.values())):
            answers = self._parts(reads)
            self._last = reads, Summed(combine(self._name, answers, ids), answers)
        return self._last[1]

    def _parts(self, reads: Reads) -> MemberAnswers[Snapshot]:
        readable, _ = split(reads)
        repeats = repeats_among({name: read.snapshot for name, read in readable.items()})
        found: dict[str, Snapshot] = {}
        failures: dict[str, Failure] = {}
        for name, read in reads.items():
            repeat = repeats.get(name)
            if isinstance(read, Failure):
                failures[name] = read
            elif isinstance(repeat, Failure):
                failures[name] = repeat
            else:
                snapshot = with_warning(read.snapshot, STALE) if read.source == "stale" else read.snapshot
                found[name] = with_warning(snapshot, repeat) if repeat else snapshot
        if not found:
            raise none_answered(self._name, failures)
        return MemberAnswers(found, failures, {name: snapshot.account.mode for name, snapshot in found.items()})


def split(outcomes: Mapping[str, T | Failure]) -> tuple[dict[str, T], dict[str, Failure]]:
    answers = {name: each for name, each in outcomes.items() if not isinstance(each, Failure)}
    return answers, {name: each for name, each in outcomes.items() if isinstance(each, Failure)}


def none_answered(group_name: str, failures: Mapping[str, Failure]) -> Failure:
    """An outage must not look like an empty group."""
    first = next(iter(failures.values()))
    names_by_cause = defaultdict(list)
    for name, failure in failures.items():
        names_by_cause[str(failure)].append(name)
    if len(names_by_cause) == 1:
        return first
    causes = " ".join(f"{', '.join(names)}: {cause}" for cause, names in names_by_cause.items())
    message = f"No account of {group_name} could be read. {causes}"
    if all(failure.code == first.code for failure in failures.values()):
        return Failure(first.code, message, first.retry_after_s)
    return Failure("backend_unavailable", message)


def _is_same_read(earlier: SnapshotRead | Failure, later: SnapshotRead | Failure) -> bool:
    if isinstance(earlier, Failure) or isinstance(later, Failure):
        return isinstance(earlier, Failure) and isinstance(later, Failure) and earlier.reply() == later.reply()
    return earlier.snapshot is later.snapshot and earlier.source == later.source
