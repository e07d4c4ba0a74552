"""One time limit for all the requests of a call."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from schemas.errors import Failure


class TimeLimit:
    """It begins when it is made. `host_name` is the host's name in errors."""

    def __init__(self, host_name: str, seconds: float) -> None:
        self._host_name = host_name
        self._seconds = seconds
        self._ends_at = asyncio.get_running_loop().time() + seconds

    def left(self) -> float:
        return max(0.0, self._ends_at - asyncio.get_running_loop().time())

    @contextlib.asynccontextmanager
    async def reading(self) -> AsyncIterator[None]:
        """Bounds requests that change nothing. Any other takes `left()`, since only it knows whether it was sent."""
        try:
            async with asyncio.timeout_at(self._ends_at):
                yield
        except TimeoutError:
            message = f"{self._host_name} did not answer within {self._seconds:.1f} s. Try again."
            raise Failure("backend_unavailable", message) from None
