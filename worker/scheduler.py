"""A queue of accounts that says which one to rebuild next. It does no I/O.

- An account is never handed out again before `done`.
- However often it is added while it waits or runs, it is handed out once more.
- Of several due times, the earliest holds.
- An account that a reader waits for goes first; the others go in the order in which they fell due.
- At most `slots` rebuilds are in flight, so that one account finishes before the next begins. A rebuild that
  takes longer than `slot_time` gives up its slot at `free_slow_slots`, so accounts that hang cannot block the rest.
"""

import heapq
import math
from collections import deque

from schemas.times import Clock


class Scheduler:
    """Add an account when it may need a rebuild, `take` the next, and say when that one is `done`."""

    def __init__(self, clock: Clock, *, slots: int = 32, slot_time: float = 0.25) -> None:
        self._clock = clock
        self._slots = slots
        self._slot_time = slot_time
        # When each account that waits is due. One that runs waits too, if it was added since it was handed out.
        self._due: dict[str, float] = {}
        # An entry for each account in `_due` that is not running. Entries that disagree with `_due` are dead.
        self._timers: list[tuple[float, str]] = []
        # Accounts in `_due` that a reader waits for, and those of them that are not running, in order of arrival.
        self._urgent: set[str] = set()
        self._urgent_queue: deque[str] = deque()
        self._running: set[str] = set()
        # When each running account that still holds a slot was handed out, oldest first.
        self._started: dict[str, float] = {}

    def add(self, account: str, at: float | None = None, *, urgent: bool = False) -> None:
        """Make the account due at `at`, or now. `urgent` goes with now."""
        due = self._clock() if at is None else at
        idle = account not in self._running
        if due < self._due.get(account, math.inf):
            self._due[account] = due
            if idle:
                heapq.heappush(self._timers, (due, account))
        if urgent and account not in self._urgent:
            self._urgent.add(account)
            if idle:
                self._urgent_queue.append(account)

    def take(self) -> str | None:
        """The next account to rebuild, if one is due and a slot is free."""
        now = self._clock()
        if len(self._started) >= self._slots:
            return None
        if self._urgent_queue:
            account = self._urgent_queue.popleft()
        elif self._first_timer() <= now:
            account = heapq.heappop(self._timers)[1]
        else:
            return None
        del self._due[account]
        self._urgent.discard(account)
        self._running.add(account)
        self._started[account] = now
        return account

    def free_slow_slots(self) -> None:
        """Each rebuild that has run for `slot_time` gives up its slot."""
        now = self._clock()
        for account, started in list(self._started.items()):
            if started <= now < started + self._slot_time:
                break
            del self._started[account]

    def done(self, account: str, again_at: float = math.inf) -> None:
        """The account is next due at `again_at`, or sooner if it was added while it ran."""
        self._running.remove(account)
        self._started.pop(account, None)
        due = self._due.pop(account, math.inf)
        urgent = account in self._urgent
        self._urgent.discard(account)
        self.add(account, min(due, again_at), urgent=urgent)

    def next_wake(self) -> float:
        """When `take` may next have something, after `free_slow_slots`, if nothing is added or done first."""
        due = self._clock() if self._urgent_queue else self._first_timer()
        if len(self._started) >= self._slots:
            return max(due, next(iter(self._started.values())) + self._slot_time)
        return due

    def _first_timer(self) -> float:
        if len(self._timers) > 4 * len(self._due) + 64:  # dead timers far in the future would pile up
            self._timers = sorted((at, account) for account, at in self._due.items() if account not in self._running)
        while self._timers:
            due, account = self._timers[0]
            if self._due.get(account) == due and account not in self._running:
                return due
            heapq.heappop(self._timers)
        return math.inf
