"""How long to wait before trying something that keeps failing."""

import random
from dataclasses import dataclass

_MOST_DOUBLINGS = 32
"""More would change no result, and enough of them would overflow a float."""


@dataclass(frozen=True, kw_only=True)
class Backoff:
    """A pause that is `first` seconds after one failure, and doubles with each further one up to `longest`."""

    first: float
    longest: float

    def pause(self, failures: int) -> float:
        """The seconds to wait after this many failures in a row."""
        doublings = min(failures - 1, _MOST_DOUBLINGS)
        return min(self.longest, self.first * 2.0**doublings)

    def jittered(self, failures: int, jitter: random.Random) -> float:
        """From half of `pause` to all of it, so that processes which failed together do not retry together."""
        return self.pause(failures) * jitter.uniform(0.5, 1)
