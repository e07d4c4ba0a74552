"""What each member of a group gave for one question, or why it gave nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Generic, TypeVar

from schemas.errors import Failure
from schemas.groups import Mode
from schemas.rules.assembly import total
from schemas.snapshot import Notice

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class MemberAnswers(Generic[T]):
    """Each mapping is by the members' names, in the group's order. At least one member has answered."""

    found: Mapping[str, T]
    failures: Mapping[str, Failure]
    modes: Mapping[str, Mode]
    """Of those that were found."""

    def total(self, amount_of: Callable[[T], Decimal | None]) -> Decimal | None:
        """Unknown if any member's amount is, or if a member is missing: a part must not pass for the whole."""
        if self.failures:
            return None
        return total(amount_of(answer) for answer in self.found.values())

    def warnings(self, warnings_of: Callable[[T], Iterable[Notice]]) -> list[Notice]:
        """The group's own, and then the members', each of which begins with whom it is about."""
        names_by_notice: dict[Notice, list[str]] = defaultdict(list)
        for name, answer in self.found.items():
            for notice in dict.fromkeys(warnings_of(answer)):
                names_by_notice[notice].append(name)
        of_members = [
            Notice(notice.code, f"{', '.join(names)}: {notice.message}") for notice, names in names_by_notice.items()
        ]
        return [*self._missing(), *self._mixed_modes(), *of_members]

    def _missing(self) -> list[Notice]:
        return [
            Notice("account_missing", f"{name} could not be read, so its rows are missing and every sum is null. {why}")
            for name, why in self.failures.items()
        ]

    def _mixed_modes(self) -> list[Notice]:
        on_paper = [name for name, mode in self.modes.items() if mode == "paper"]
        if len(on_paper) in (0, len(self.modes)):
            return []
        return [Notice("mixed_modes", f"The sums mix real money with paper money, which is in {', '.join(on_paper)}.")]
