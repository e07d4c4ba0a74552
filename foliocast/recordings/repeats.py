"""Warnings that come from comparing a recording's line with the earlier ones."""

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from schemas.events import Event
from schemas.instruments import Instrument
from schemas.times import CLOCK_SKEW

_PUNCTUATION_AND_LEADING_ZEROS = re.compile(r"[\W_]|(?<![0-9])0+(?=[0-9])")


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
    """Finds ids that are used for two different things, and names that are written in two ways."""

    def __init__(self) -> None:
        self._subjects: dict[str, str] = {}
        """The first spelling of each subject, by its letters and digits."""
        self._known_subjects: set[str] = set()
        # Each key below begins with the subject, because ids belong to one account.
        self._events: dict[tuple[str, str], _Telling] = {}
        self._trade_steps: dict[tuple[str, str, str], _Telling] = {}
        self._trade_ids: dict[tuple[str, str], str] = {}
        self._first_mentions: dict[tuple[str, str], _FirstMention] = {}

    def warnings(self, number: int, event: Event, opening: bytes) -> Iterator[str]:
        """Call it for each line in turn. `opening` is the encoded data of an `account.opened` line, or empty."""
        yield from self._subject_warnings(event.subject)
        executed_at = event.time.timestamp() if event.type == "trade.executed" else 0
        telling = _Telling(number, hash((event.type, _terms(event), opening)), executed_at)
        first = self._events.setdefault((event.subject, event.id), telling)
        if not telling.is_repeat_of(first):
            yield (
                f"Line {first.number} has the id {event.id!r} too, but is another event. "
                "This line is skipped: give it an id of its own."
            )
        elif first is telling and event.data.trade_id is not None:
            yield from self._trade_warnings(event, event.data.trade_id, telling)

    def _subject_warnings(self, subject: str) -> Iterator[str]:
        if subject in self._known_subjects:
            return
        self._known_subjects.add(subject)
        first = self._subjects.setdefault(_PUNCTUATION_AND_LEADING_ZEROS.sub("", subject.casefold()), subject)
        if first != subject:
            yield f"The subject {subject!r} opens another account. Did you mean {first!r}?"

    def _trade_warnings(self, event: Event, trade_id: str, telling: _Telling) -> Iterator[str]:
        spelling = self._trade_ids.setdefault((event.subject, trade_id.strip().casefold()), trade_id)
        if spelling != trade_id:
            yield f"The trade_id {trade_id!r} names another trade. Did you mean {spelling!r}?"
        if event.data.symbol is None or event.type not in ("trade.planned", "trade.executed"):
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


def _terms(event: Event) -> Hashable:
    """Only a plan and an execution must spell out their trade."""
    data = event.data
    if event.type in ("trade.planned", "trade.executed"):
        return data.trade_id, _instrument(event), data.side, data.quantity, data.price
    return data.trade_id
