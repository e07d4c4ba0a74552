"""What `foliocast doctor` says of the clocks of other hosts."""

import contextlib
from collections.abc import Iterator
from email.utils import parsedate_to_datetime

from backends.broker import Finding
from backends.http import HttpPool
from schemas.times import CLOCK_SKEW

HTTP_DATE_LAG = 2.0
"""How far a Date header may be behind its server's clock: it has whole seconds, and is renewed once a second."""
SYNC_CLOCKS = (
    "Turn on time synchronisation on both hosts: on Linux with `timedatectl set-ntp true`, and on macOS under "
    "System Settings, General, Date & Time."
)


class ClockReadings:
    """Each account's rebuild shows the same clocks again. Each clock is reported once, by its worst reading."""

    def __init__(self) -> None:
        # By whose clock it is: the seconds that it is ahead of ours, which are negative if it is behind.
        self._offsets: dict[str, float] = {}

    def add(self, whose: str, theirs: float, earliest: float, latest: float) -> None:
        """Their clock showed `theirs` at some moment between `earliest` and `latest` by ours."""
        nearest_of_ours = min(max(theirs, earliest), latest)
        self._offsets[whose] = max(self._offsets.get(whose, 0), theirs - nearest_of_ours, key=abs)

    def add_servers(self, pool: HttpPool) -> None:
        """A server's clock shows in the Date header of its last reply. A header that is no date is passed over."""
        for origin, (header, received_at) in pool.dates.items():
            with contextlib.suppress(ValueError):
                self.add(origin, parsedate_to_datetime(header).timestamp(), received_at - HTTP_DATE_LAG, received_at)

    def findings(self) -> Iterator[Finding]:
        for whose, offset in self._offsets.items():
            if abs(offset) <= CLOCK_SKEW:
                yield Finding("ok", "clock", f"The clock of {whose} agrees with this machine's.")
            else:
                direction = "ahead of" if offset > 0 else "behind"
                message = f"The clock of {whose} is {abs(offset):.1f} s {direction} this machine's; 1 s is allowed."
                yield Finding("FAIL", "clock", f"{message} {SYNC_CLOCKS}")
