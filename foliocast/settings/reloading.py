"""`SettingsWatcher`: reading the accounts file again when it, or a secret's file, has changed."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from prometheus_client import Counter, Gauge

from foliocast.settings.environment import Settings, read_settings
from schemas.errors import Misconfigured

log = logging.getLogger(__name__)

LOOK_EVERY = 1.0
SETTLE_SECONDS = 0.25
"""A file is read once it has not changed for this long, so that half of a write is not taken for the whole."""

RELOADS = Counter("foliocast_config_reloads", "Readings of the accounts file while running.", ["outcome"])
for _outcome in "applied", "refused":
    RELOADS.labels(_outcome)
FAILING = Gauge("foliocast_config_failing", "1 while the accounts file is broken, and an earlier one is in force.")
MISSING_SECRETS = Gauge("foliocast_config_missing_secrets", "Tokens that the accounts file names and that are missing.")

_Marks = dict[Path, tuple[int, ...] | None]


class SettingsWatcher:
    """A broken file changes nothing. A variable cannot change while a process runs, so only files are watched."""

    def __init__(
        self, current: Callable[[], Settings], apply: Callable[[Settings], Awaitable[None]], *, over_http: bool = False
    ) -> None:
        """`current` gives the settings that are in force. `over_http` is for an HTTP gateway."""
        self._current = current
        self._apply = apply
        self._over_http = over_http
        self._asked = asyncio.Event()

    def reload_on_sighup(self) -> None:
        """In place of stopping. A process that has no accounts file still stops."""
        if self._current().files:
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._asked.set)

    async def run(self) -> None:
        """Until cancelled."""
        if not self._current().files:
            await asyncio.Event().wait()
        # A file may have changed between the first reading and now, so it is read once more.
        seen = await self._reload(is_first=True)
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LOOK_EVERY):
                    await self._asked.wait()
            if self._asked.is_set() or await asyncio.to_thread(_marks_of, seen) != seen:
                self._asked.clear()
                seen = await self._reload()

    async def _reload(self, *, is_first: bool = False) -> _Marks:
        """Returns the files as they were before they were read."""
        current = self._current()
        marks = await _settled_marks(current.files)
        try:
            settings = await asyncio.to_thread(self._read, current)
            is_news = not is_first or (settings.accounts, settings.groups) != (current.accounts, current.groups)
            if is_news:
                await self._apply(settings)
        except Misconfigured as error:
            log.error("The accounts file is broken, so the last good one stays in force. %s", error)
            RELOADS.labels("refused").inc()
            FAILING.set(1)
            return marks
        if is_news:
            self._report(settings)
        # A file that is new to the list may have changed since it was read. As None, it is read once more.
        return {path: marks.get(path) for path in settings.files}

    def _read(self, current: Settings) -> Settings:
        settings = read_settings(current.environ, reloading=True)
        settings.require_backend(token=False)
        if self._over_http:
            settings.require_distinct_tokens()
        return settings

    def _report(self, settings: Settings) -> None:
        log.info(
            "Read the accounts file again. Accounts: %d. Groups: %d.", len(settings.accounts), len(settings.groups)
        )
        missing = settings.missing_secrets(over_http=self._over_http)
        for sentence in missing:
            log.error("In FOLIOCAST_CONFIG, %s All else goes on.", sentence)
        for account in settings.accounts:
            for warning in account.warnings:
                log.warning("%s", warning)
        RELOADS.labels("applied").inc()
        FAILING.set(0)
        MISSING_SECRETS.set(len(missing))


async def _settled_marks(paths: Iterable[Path]) -> _Marks:
    marks = await asyncio.to_thread(_marks_of, paths)
    while True:
        await asyncio.sleep(SETTLE_SECONDS)
        earlier, marks = marks, await asyncio.to_thread(_marks_of, marks)
        if marks == earlier:
            return marks


def _marks_of(paths: Iterable[Path]) -> _Marks:
    return {path: _mark_of(path) for path in paths}


def _mark_of(path: Path) -> tuple[int, ...] | None:
    """It follows links, since Kubernetes replaces a secret by moving one."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
