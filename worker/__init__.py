"""Decides when each account's snapshot is rebuilt, and rebuilds it.

`app` joins the parts: `consumer` hands events to `engine`, which runs one `rebuild` at a time for each account.
"""

from worker.app import WorkerApp
from worker.options import AccountConfig, WorkerOptions

__all__ = ["AccountConfig", "WorkerApp", "WorkerOptions"]
