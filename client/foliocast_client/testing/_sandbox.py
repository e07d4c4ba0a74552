"""The sandbox that a test run shares, and its fresh accounts."""

import math
import os
import threading
from typing import Self

from foliocast_client.testing._account import SandboxAccount
from foliocast_client.testing._process import SandboxError, SandboxProcess

ACCOUNTS_IN_A_PROCESS = 9_999
"""A sandbox holds 10,000, and has one from its start."""


class Sandbox:
    """Runs `foliocast sandbox` from the first `new_account` to the end of the `with` block.

    `timeout` is how many seconds it may take to answer a line. One that has ended or hung is replaced for the next new
    account, so that only the tests which used it fail.
    """

    def __init__(self, *, timeout: float = 30.0) -> None:
        if not 0 < timeout < math.inf:
            raise ValueError(f"`timeout` is a number of seconds above 0, not {timeout!r}.")
        self._timeout = timeout
        # As it is now, before any test has patched it.
        self._environ = dict(os.environ)
        self._lock = threading.Lock()
        # New accounts go to the last. An earlier one may still serve accounts.
        self._processes: list[SandboxProcess] = []
        self._accounts_in_last = 0
        self._accounts = 0
        # Why no process can be started. It is kept, so that a thousand tests do not each wait to learn it.
        self._cannot_start: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cannot_start = "The sandbox has been closed."
        for process in self._processes:
            process.stop()

    def new_account(self) -> SandboxAccount:
        """An account with an id, a token, prices and a clock of its own. Raises `SandboxError`."""
        __tracebackhide__ = True
        with self._lock:
            has_room = self._accounts_in_last < ACCOUNTS_IN_A_PROCESS
            if not (self._processes and self._processes[-1].is_running and has_room):
                self._start()
            self._accounts += 1
            self._accounts_in_last += 1
            return SandboxAccount(self._processes[-1], f"test-{self._accounts}")

    def _start(self) -> None:
        __tracebackhide__ = True
        if self._cannot_start is None:
            try:
                self._processes.append(SandboxProcess(self._environ, self._timeout))
            except SandboxError as error:
                self._cannot_start = str(error)
        if self._cannot_start is not None:
            raise SandboxError(self._cannot_start, "unavailable")
        self._accounts_in_last = 0
