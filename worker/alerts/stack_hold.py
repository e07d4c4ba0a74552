"""Telling the embedded stack's supervisor that alerts need the stack."""

import logging
from pathlib import Path

log = logging.getLogger(__name__)


class StackHold:
    """The stack stays up while a file exists.

    Only the worker knows which accounts it serves, and the file outlasts both its restart and the database's absence.
    """

    def __init__(self, path: Path | None) -> None:
        """Without a path the worker is not the embedded stack's, and this does nothing."""
        self._path = path

    def set(self, is_needed: bool) -> bool:
        """Returns whether the stack is now held."""
        if self._path is None:
            return False
        try:
            if not is_needed:
                self._path.unlink(missing_ok=True)
            elif not self._path.exists():
                self._path.touch(0o600)
        except OSError as error:
            log.warning("Cannot tell the stack whether alerts need it, in %s: %s.", self._path, error.strerror)
            return False
        return is_needed
