"""When an export was made."""

from datetime import date
from typing import Literal, NamedTuple, Self

from backends.holdings_file.export import Export
from schemas.times import CLOCK_SKEW, NewYorkTime


class FileAge(NamedTuple):
    """The time that the file states, or else that at which it was saved. A time in the future is passed over."""

    made_at: NewYorkTime
    known_from: Literal["stated", "saved", "nothing"]
    today: date

    @classmethod
    def of(cls, export: Export, now: float) -> Self:
        present = NewYorkTime.at(int(now))
        if export.as_of is not None and export.as_of <= present:
            return cls(NewYorkTime.of(export.as_of), "stated", present.date())
        saved = export.modified_at.timestamp()
        if saved <= now + CLOCK_SKEW:
            return cls(NewYorkTime.at(int(min(saved, now))), "saved", present.date())
        return cls(present, "nothing", present.date())

    @property
    def day(self) -> date:
        return self.made_at.date()

    def in_words(self) -> str:
        """It completes "The file ...". It counts whole days, because subscribers are told of each change of it."""
        if self.known_from == "nothing":
            return "has only a date in the future, so its age is unknown"
        days = (self.today - self.day).days
        ago = {0: "today", 1: "1 day ago"}.get(days, f"{days:,} days ago")
        if self.known_from == "stated":
            return f"is dated {self.day} ({ago})"
        return f"was saved on {self.day} ({ago})"
