"""The refresh requests that wait for one account's next snapshot."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from runtime.clocks import Now
from schemas.errors import Failure, NatsUnavailable
from schemas.events import EventMark
from schemas.rules.freshness import ReadRequirement
from schemas.snapshot import Snapshot
from schemas.times import UtcTime

ReadResult = Snapshot | Failure | NatsUnavailable


@dataclass(frozen=True, eq=False, kw_only=True)
class WaitingRead:
    """One request. `began` and `deadline` are by the monotonic clock."""

    began: float
    deadline: float
    event: EventMark | None
    """The account's last event when the read began."""
    max_age: float | None
    must_store: bool = False
    """Whether a snapshot that could not be stored is no answer."""
    answer: asyncio.Future[ReadResult]

    def requirement(self, now: Now) -> ReadRequirement:
        return ReadRequirement(UtcTime.at(now.wall_of(self.began)), self.event, self.max_age)


class WaitingReads:
    """The reads that have no answer yet, oldest first. Adding or removing one takes the same time however many wait."""

    def __init__(self) -> None:
        self._reads: dict[WaitingRead, None] = {}
        self._closed_with: NatsUnavailable | None = None

    def __len__(self) -> int:
        return len(self._reads)

    def __iter__(self) -> Iterator[WaitingRead]:
        return iter(self._reads)

    def add(self, read: WaitingRead) -> None:
        if self._closed_with is None:
            self._reads[read] = None
        else:
            read.answer.set_result(self._closed_with)

    def close(self, error: NatsUnavailable) -> None:
        """No snapshot will come, so this is the answer to every read, also to one that is added later."""
        self._closed_with = error
        self.answer(error)

    def remove(self, read: WaitingRead) -> None:
        del self._reads[read]

    def answer(self, result: ReadResult, only: Callable[[WaitingRead], bool] = lambda read: True) -> None:
        for read in [read for read in self._reads if only(read)]:
            read.answer.set_result(result)
            self.remove(read)
