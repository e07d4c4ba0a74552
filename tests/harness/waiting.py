import asyncio
import inspect


async def until(condition, timeout=20):
    """The first true value of `condition`, which may be async."""
    deadline = asyncio.get_running_loop().time() + timeout
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert asyncio.get_running_loop().time() < deadline, f"still false after {timeout} s: {_source(condition)}"
        await asyncio.sleep(0.02)


def _source(condition):
    return inspect.getsource(condition).strip()


class Clock:
    """A clock that moves when it is told to."""

    def __init__(self, now=1_779_804_873.0):  # Tuesday 2026-05-26, 10:14:33 in New York
        self.now = now

    def __call__(self):
        return self.now
