"""What `foliocast doctor` prints."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from backends.broker import Finding, Verdict
from schemas.errors import printable

COLOURS: dict[Verdict, str] = {"ok": "green", "warn": "yellow", "FAIL": "bold red"}


class Report:
    """Prints each finding as soon as it is made, and counts the failures."""

    def __init__(self) -> None:
        self._console = Console(soft_wrap=True)
        self.failures = 0

    def add(self, verdict: Verdict, check: str, message: str) -> None:
        if verdict == "FAIL":
            self.failures += 1
        line = Text.assemble((f"{verdict:5}", COLOURS[verdict]), f"{check:12}", printable(message, 2000))
        self._console.print(line)

    def extend(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self.add(*finding)
