"""Decides when each account's snapshot is rebuilt, and rebuilds it.

`app` connects the FastStream consumer to `engine`, which runs one `rebuild` at a time for each account.
"""

from worker.app import WorkerApp
from worker.state import AccountConfig, WorkerOptions

__all__ = ["AccountConfig", "WorkerApp", "WorkerOptions"]
