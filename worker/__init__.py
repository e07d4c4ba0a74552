"""Decides when each account's snapshot is rebuilt, and rebuilds it.

`app` connects the FastStream consumer to `engine`, which runs one `rebuild` at a time for each account.
"""

from worker.account import Policy, Source
from worker.app import WorkerApp

__all__ = ["Policy", "Source", "WorkerApp"]
