import asyncio

EPOCH = 1_779_804_000.0


class VirtualLoop(asyncio.BaseEventLoop):
    """An event loop that jumps to its next timer instead of waiting for it."""

    def __init__(self, start=0.0):
        super().__init__()
        self._now, self._selector = start, self

    def time(self):
        return self._now

    def spend(self, seconds):
        """As a callback does that computes for so long."""
        self._now += seconds

    def select(self, timeout):
        assert timeout is not None, "every task waits for another"
        self._now += timeout
        return []

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass


def now():
    """The true time, which no step of a wall clock changes."""
    return EPOCH + asyncio.get_running_loop().time()


def monotonic():
    return asyncio.get_running_loop().time()
