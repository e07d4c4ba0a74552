"""`SettingsWatcher`: reading the accounts file again when it, or a secret's file, has changed."""

import asyncio
import contextlib
import logging
import math
import signal
import time
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from prometheus_client import Counter, Gauge

from foliocast.settings.accounts_file import Tables
from foliocast.settings.environment import Settings, read_settings
from schemas.errors import Misconfigured

log = logging.getLogger(__name__)

LOOK_EVERY = 1.0
SETTLE_SECONDS = 0.25
"""A file is read once it has not changed for this long, so that half of a write is not taken for the whole."""
MAX_SETTLE_ROUNDS = 12
"""Of `SETTLE_SECONDS`, so that one file that keeps changing does not hold up the others."""
RETRY_EVERY = 5.0
"""A refused file is tried again though it has not changed: the cause may be in a token file that only it names."""

RELOADS = Counter("foliocast_config_reloads", "Readings of the accounts file while running.", ["outcome"])
for _outcome in "applied", "refused":
    RELOADS.labels(_outcome)
FAILING = Gauge("foliocast_config_failing", "1 while the accounts file is broken, and an earlier one is in force.")
MISSING_SECRETS = Gauge("foliocast_config_missing_secrets", "Tokens that the accounts file names and that are missing.")

_Versions = dict[Path, tuple[int, ...] | None]
"""For each file, numbers that change whenever it does. None for one that is missing."""


class SettingsWatcher:
    """A broken file changes no account. A variable cannot change while a process runs, so only files are watched."""

    def __init__(
        self, current: Callable[[], Settings], apply: Callable[[Settings], Awaitable[None]], *, over_http: bool = False
    ) -> None:
        """`current` gives the settings that are in force. `over_http` is for an HTTP gateway."""
        self._current = current
        self._apply = apply
        self._over_http = over_http
        self._got_sighup = asyncio.Event()
        # While the file is refused: why, and the monotonic time at which it is tried again.
        self._refusal: str | None = None
        self._retry_at = math.inf

    def reload_on_sighup(self) -> None:
        """In place of stopping. A process that has no accounts file still stops."""
        if self._current().files:
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._got_sighup.set)

    async def run(self) -> None:
        """Until cancelled."""
        if not self._current().files:
            await asyncio.Event().wait()
        # A file may have changed between the first reading and now, so it is read once more.
        seen = await self._reload(is_first=True)
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LOOK_EVERY):
                    await self._got_sighup.wait()
            if self._got_sighup.is_set() or await asyncio.to_thread(_versions_of, seen) != seen:
                self._got_sighup.clear()
                self._refusal = None  # so that it is reported even if it is the same as before
                seen = await self._reload()
            elif time.monotonic() >= self._retry_at:
                seen = await self._reload()

    async def _reload(self, *, is_first: bool = False) -> _Versions:
        """Returns the files as they were before they were read."""
        current = self._current()
        versions = await _settled_versions(current.files)
        try:
            settings = await asyncio.to_thread(self._read, current)
            if not versions.keys() >= set(settings.files):  # it names a new file, which may be half written
                versions = await _settled_versions(settings.files)
                settings = await asyncio.to_thread(self._read, current)
            applies = not is_first or settings.scopes != current.scopes
            if applies:
                await self._apply(settings)
        except Exception as error:  # the accounts that are in force must go on, and so must the watching
            self._refuse(error)
            await self._renew_secrets(current)
            return versions
        self._refusal = None
        self._retry_at = math.inf
        if applies:
            self._report(settings)
        # A file that is new to the list may have changed since it was read. As None, it is read once more.
        return {path: versions.get(path) for path in settings.files}

    async def _renew_secrets(self, current: Settings) -> None:
        """Those that the last good file names, so that a mistake in the file keeps no leaked token alive."""
        try:
            settings = await asyncio.to_thread(self._read, current, current.tables)
            if settings.scopes != current.scopes:
                await self._apply(settings)
                log.info("Read the secrets of the last good accounts file again.")
                self._report_missing(settings)
        except Exception as error:
            log.debug("Nor could its secrets be read again: %s", error)  # the refusal has been logged

    def _refuse(self, error: Exception) -> None:
        self._retry_at = time.monotonic() + RETRY_EVERY
        if self._refusal == str(error):
            return
        self._refusal = str(error)
        if isinstance(error, Misconfigured):
            log.error("The accounts file is broken, so the last good one stays in force. %s", error)
        else:
            log.error("Taking up the accounts file hit a bug, and will be tried again.", exc_info=error)
        RELOADS.labels("refused").inc()
        FAILING.set(1)

    def _read(self, current: Settings, tables: Tables | None = None) -> Settings:
        settings = read_settings(current.environ, allow_missing=True, tables=tables)
        settings.require_backend(token=False)
        if self._over_http:
            settings.require_distinct_tokens()
        return settings

    def _report(self, settings: Settings) -> None:
        log.info(
            "Read the accounts file again. Accounts: %d. Groups: %d.", len(settings.accounts), len(settings.groups)
        )
        self._report_missing(settings)
        for account in settings.accounts:
            for warning in account.warnings:
                log.warning("%s", warning)
        RELOADS.labels("applied").inc()
        FAILING.set(0)

    def _report_missing(self, settings: Settings) -> None:
        missing = settings.missing_secrets(over_http=self._over_http)
        for sentence in missing:
            log.error("In FOLIOCAST_CONFIG, %s All else goes on.", sentence)
        MISSING_SECRETS.set(len(missing))


async def _settled_versions(paths: Iterable[Path]) -> _Versions:
    versions = await asyncio.to_thread(_versions_of, paths)
    for _ in range(MAX_SETTLE_ROUNDS):
        await asyncio.sleep(SETTLE_SECONDS)
        earlier = versions
        versions = await asyncio.to_thread(_versions_of, earlier)
        if versions == earlier:
            break
    return versions


def _versions_of(paths: Iterable[Path]) -> _Versions:
    return {path: _version_of(path) for path in paths}


def _version_of(path: Path) -> tuple[int, ...] | None:
    """It follows links, since Kubernetes replaces a secret by moving one."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
