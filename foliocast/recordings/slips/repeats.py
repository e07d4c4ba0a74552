"""Warnings that come from comparing a recording's line with the earlier ones."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from foliocast.recordings.lines import OPENED, WITH_TERMS, WORKING, Line
from foliocast.recordings.slips import spelling
from foliocast.recordings.slips.dates import DateChecker
from foliocast.recordings.slips.notes import Notes
from schemas.times import CLOCK_SKEW

MAX_COMPARED = 100
"""A name is compared with only this many open plans, lines or subjects, so that a long recording stays quick."""


class _LineSummary(NamedTuple):
    """A line, reduced to what later ones are compared with."""

    number: int
    type: str
    trade_id: str | None
    content: int
    """A hash of all that its repeat would have in common with it."""
    instrument_and_side: int
    """A hash."""
    executed_at: float
    """0 unless it is an execution. Two announcers give any other event different times."""

    @classmethod
    def of(cls, number: int, line: Line) -> "_LineSummary":
        event = line.event
        data = event.data
        instrument_and_side = hash((line.instrument.key, data.side))
        executed_at = event.time.timestamp() if event.type == "trade.executed" else 0
        return cls(number, event.type, data.trade_id, line.content_hash, instrument_and_side, executed_at)

    def is_repeat_of(self, earlier: "_LineSummary") -> bool:
        return self.content == earlier.content and abs(self.executed_at - earlier.executed_at) <= CLOCK_SKEW


class RepeatChecker:
    """Finds ids that are used for two different things, names that are written in two ways, and stray dates."""

    def __init__(self) -> None:
        self._subjects: dict[str, str] = {}
        """The first spelling of each subject, by its letters and digits."""
        self._words_of_subjects: dict[str, list[str]] = {}
        self._open_plans: defaultdict[str, dict[str, None]] = defaultdict(dict)
        """For each subject, the trade_ids of the latest plans that no line has ended yet, oldest first."""
        self._dates = DateChecker()
        self._events = Notes(_LineSummary)
        """The first line with each id."""
        self._trades = Notes(list[_LineSummary])
        """The lines that name a trade, by the letters and digits of its id."""

    def close(self) -> None:
        self._events.close()
        self._trades.close()

    def warnings(self, number: int, line: Line) -> Iterator[str]:
        """Call it for each line in turn."""
        event = line.event
        is_opening = event.type == OPENED
        yield from self._subject_warnings(event.subject, is_opening=is_opening)
        summary = _LineSummary.of(number, line)
        first = self._events.add_if_first(event.subject, event.id, summary)
        if first is None:
            yield from self._dates.warnings(number, event, is_opening=is_opening)
            if summary.trade_id is not None:
                yield from self._trade_warnings(event.subject, summary.trade_id, summary)
        elif not summary.is_repeat_of(first):
            yield (
                f"Line {first.number} has the id {event.id!r} too, but is another event. "
                "This line is skipped: give it an id of its own."
            )

    def _subject_warnings(self, subject: str, *, is_opening: bool) -> Iterator[str]:
        if subject in self._words_of_subjects:
            return
        words = spelling.words(subject)
        meant = self._subjects.setdefault(spelling.folded(subject), subject)
        # An account with an opening line of its own is meant to be another, even if only a letter says so.
        if meant == subject and not is_opening:
            earlier = itertools.islice(self._words_of_subjects.items(), MAX_COMPARED)
            meant = next((name for name, known in earlier if spelling.one_word_misspelled(words, known)), subject)
        self._words_of_subjects[subject] = words
        if meant != subject:
            yield f"The subject {subject!r} opens another account. Did you mean {meant!r}?"

    def _trade_warnings(self, subject: str, trade_id: str, summary: _LineSummary) -> Iterator[str]:
        key = spelling.folded(trade_id)
        earlier = self._trades.add_if_first(subject, key, [summary]) or []
        if 0 < len(earlier) < MAX_COMPARED:
            self._trades.replace(subject, key, [*earlier, summary])
        yield from self._spelling_warnings(subject, trade_id, summary, earlier)
        if earlier and summary.type in WITH_TERMS:
            same_id = [other for other in earlier if other.trade_id == trade_id and other.type in WITH_TERMS]
            yield from _reuse_warnings(summary, same_id)
        open_plans = self._open_plans[subject]
        if summary.type in ("trade.planned", WORKING):
            open_plans[trade_id] = None
            if len(open_plans) > MAX_COMPARED:
                del open_plans[next(iter(open_plans))]
        else:
            open_plans.pop(trade_id, None)

    def _spelling_warnings(
        self, subject: str, trade_id: str, summary: _LineSummary, alike: list[_LineSummary]
    ) -> Iterator[str]:
        """`alike` are the earlier lines whose trade_id differs at most by case and punctuation."""
        lower = trade_id.strip().casefold()
        first = next((other for other in alike if str(other.trade_id).strip().casefold() == lower), None)
        if first is not None:
            if first.trade_id != trade_id:
                yield f"The trade_id {trade_id!r} names another trade. Did you mean {first.trade_id!r}?"
        elif summary.type not in WITH_TERMS:
            # A plan may be older than the recording, so an unknown id is a slip only if it is near a known one.
            meant = next((other.trade_id for other in alike if other.type in WITH_TERMS), None)
            meant = meant or self._open_plan_near(subject, lower)
            if meant is not None:
                yield f"No earlier line has the trade_id {trade_id!r}, so this ends no plan. Did you mean {meant!r}?"

    def _open_plan_near(self, subject: str, trade_id: str) -> str | None:
        """The id of the latest that is one slip away. `trade_id` is in lower case."""
        plans = reversed(self._open_plans[subject])
        return next((plan for plan in plans if spelling.one_slip_apart(trade_id, plan.casefold())), None)


def _reuse_warnings(summary: _LineSummary, same_id: list[_LineSummary]) -> Iterator[str]:
    same_step = next((other for other in same_id if other.type == summary.type), None)
    if same_step is not None and not summary.is_repeat_of(same_step):
        yield (
            f"Line {same_step.number} has the trade_id {summary.trade_id!r} too, but is another trade. "
            "This line is not applied: give it a trade_id of its own."
        )
    elif same_id and same_id[0].instrument_and_side != summary.instrument_and_side:
        yield (
            f"Line {same_id[0].number} has the trade_id {summary.trade_id!r} too, but another instrument or side. "
            "The two are taken for one trade: give each a trade_id of its own."
        )
