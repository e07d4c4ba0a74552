"""The file that a stack's worker keeps for as long as alerts need the stack. `worker.alerts.stack_hold` writes it."""

from pathlib import Path

from foliocast.stack.folder import StackFolder

HOLD_VARIABLE = "FOLIOCAST_STACK_HOLD"
"""How the supervisor tells its worker the file's path. It is not a setting."""


def hold_file(folder: StackFolder) -> Path:
    return folder.path / "held-for-alerts"
