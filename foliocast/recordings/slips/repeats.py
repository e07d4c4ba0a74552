"""Warnings that come from comparing a recording's line with the earlier ones."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from foliocast.recordings.lines import OPENED, WITH_TERMS, WORKING, Line
from foliocast.recordings.slips import spelling
from foliocast.recordings.slips.dates import DateChecker
from schemas.events import Event
from schemas.instruments import Instrument
from schemas.times import CLOCK_SKEW

MAX_PLANS_COMPARED = 100
"""An unknown trade_id is compared with only this many of the latest plans, so that a long recording stays quick."""


class _Telling(NamedTuple):
    """A line, reduced to what its repeat would have in common with it."""

    number: int
    content: int
    """A hash, so that a long recording takes little memory."""
    executed_at: float
    """0 unless it is an execution. Two announcers give any other event different times."""

    def is_repeat_of(self, earlier: "_Telling") -> bool:
        return self.content == earlier.content and abs(self.executed_at - earlier.executed_at) <= CLOCK_SKEW


class _FirstMention(NamedTuple):
    number: int
    instrument: Instrument
    side: str | None


class RepeatChecker:
    """Finds ids that are used for two different things, names that are written in two ways, and stray dates."""

    def __init__(self) -> None:
        self._subjects: dict[str, str] = {}
        """The first spelling of each subject, by its letters and digits."""
        self._words_of_subjects: dict[str, list[str]] = {}
        self._open_plans: defaultdict[str, dict[str, None]] = defaultdict(dict)
        """For each subject, the trade_ids of the plans that no line has ended yet, oldest first."""
        self._dates = DateChecker()
        # Each key below begins with the subject, because ids belong to one account.
        self._events: dict[tuple[str, str], _Telling] = {}
        self._trade_steps: dict[tuple[str, str, str], _Telling] = {}
        self._trade_ids: dict[tuple[str, str], str] = {}
        self._folded_trade_ids: dict[tuple[str, str], str] = {}
        self._first_mentions: dict[tuple[str, str], _FirstMention] = {}

    def warnings(self, number: int, line: Line) -> Iterator[str]:
        """Call it for each line in turn."""
        event = line.event
        is_opening = event.type == OPENED
        yield from self._subject_warnings(event.subject, is_opening=is_opening)
        executed_at = event.time.timestamp() if event.type == "trade.executed" else 0
        telling = _Telling(number, line.content_hash, executed_at)
        first = self._events.setdefault((event.subject, event.id), telling)
        if not telling.is_repeat_of(first):
            yield (
                f"Line {first.number} has the id {event.id!r} too, but is another event. "
                "This line is skipped: give it an id of its own."
            )
        elif first is telling:
            yield from self._dates.warnings(number, event, is_opening=is_opening)
            if event.data.trade_id is not None:
                yield from self._trade_id_warnings(event, event.data.trade_id)
                yield from self._trade_warnings(event, event.data.trade_id, telling)

    def _subject_warnings(self, subject: str, *, is_opening: bool) -> Iterator[str]:
        if subject in self._words_of_subjects:
            return
        words = spelling.words(subject)
        meant = self._subjects.setdefault(spelling.folded(subject), subject)
        # An account with an opening line of its own is meant to be another, even if only a letter says so.
        if meant == subject and not is_opening:
            earlier = self._words_of_subjects.items()
            meant = next((name for name, known in earlier if spelling.one_word_misspelled(words, known)), subject)
        self._words_of_subjects[subject] = words
        if meant != subject:
            yield f"The subject {subject!r} opens another account. Did you mean {meant!r}?"

    def _trade_id_warnings(self, event: Event, trade_id: str) -> Iterator[str]:
        key = (event.subject, trade_id.strip().casefold())
        is_new = key not in self._trade_ids
        first = self._trade_ids.setdefault(key, trade_id)
        if first != trade_id:
            yield f"The trade_id {trade_id!r} names another trade. Did you mean {first!r}?"
        open_plans = self._open_plans[event.subject]
        if event.type in WITH_TERMS:
            self._folded_trade_ids.setdefault((event.subject, spelling.folded(trade_id)), trade_id)
        elif is_new:
            # A plan may be older than the recording, so an unknown id is a slip only if it is near a known one.
            meant = self._trade_id_near(event.subject, trade_id)
            if meant is not None:
                yield f"No earlier line has the trade_id {trade_id!r}, so this ends no plan. Did you mean {meant!r}?"
        if event.type in ("trade.planned", WORKING):
            open_plans[trade_id] = None
        else:
            open_plans.pop(trade_id, None)

    def _trade_id_near(self, subject: str, trade_id: str) -> str | None:
        same_but_for_punctuation = self._folded_trade_ids.get((subject, spelling.folded(trade_id)))
        if same_but_for_punctuation is not None:
            return same_but_for_punctuation
        for known in itertools.islice(reversed(self._open_plans[subject]), MAX_PLANS_COMPARED):
            if spelling.one_slip_apart(trade_id.casefold(), known.casefold()):
                return known
        return None

    def _trade_warnings(self, event: Event, trade_id: str, telling: _Telling) -> Iterator[str]:
        if event.data.symbol is None or event.type not in WITH_TERMS:
            return
        first = self._trade_steps.setdefault((event.subject, trade_id, event.type), telling)
        if not telling.is_repeat_of(first):
            yield (
                f"Line {first.number} has the trade_id {trade_id!r} too, but is another trade. "
                "This line is not applied: give it a trade_id of its own."
            )
            return
        this = _FirstMention(telling.number, _instrument(event), event.data.side)
        mention = self._first_mentions.setdefault((event.subject, trade_id), this)
        if (mention.instrument, mention.side) != (this.instrument, this.side):
            yield (
                f"Line {mention.number} has the trade_id {trade_id!r} too, but another instrument or side. "
                "The two are taken for one trade: give each a trade_id of its own."
            )


def _instrument(event: Event) -> Instrument:
    data = event.data
    return Instrument(data.symbol or "", data.option_type, data.strike, data.expiration).key
