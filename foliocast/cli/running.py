"""What every command does: reading the settings, and running its work."""

import logging
import os
import tempfile
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from foliocast.settings import Settings

log = logging.getLogger(__name__)


def load_settings(
    level: int = logging.INFO, *, throwaway: bool = False, with_accounts: bool = True, allow_missing: bool = False
) -> "Settings":
    """Read the settings, and set up logging as they say. Without accounts, their file is not read."""
    from foliocast.process import logs
    from foliocast.settings import read_settings, throwaway_settings

    environ = dict(os.environ)
    if not with_accounts:
        environ |= {"FOLIOCAST_CONFIG": "", "FOLIOCAST_GROUP": ""}
    if throwaway:
        settings = throwaway_settings(environ, tempfile.gettempdir())
    else:
        settings = read_settings(environ, allow_missing=allow_missing)
    logs.configure(as_json=settings.json_logs, level=level)
    for account in settings.accounts:
        for warning in account.warnings:
            log.warning("%s", warning)
    return settings


def serve_until_stopped(work: Coroutine[Any, Any, None]) -> bool:
    """Run a command that a signal is meant to end. Returns whether it finished by itself."""
    from foliocast.process.lifecycle import run

    return run(work)


def run_to_the_end(work: Coroutine[Any, Any, None]) -> None:
    """Run a command that is meant to finish by itself, and so has failed if a signal ends it."""
    if not serve_until_stopped(work):
        raise click.Abort
