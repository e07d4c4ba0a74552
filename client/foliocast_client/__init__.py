"""Read, watch and compare foliocast's snapshots.

The public names are those in `__all__` here, in `foliocast_client.structs` and in `foliocast_client.testing`.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "AlertEvent",
    "Change",
    "Changes",
    "Client",
    "Event",
    "FoliocastError",
    "NatsUnavailable",
    "NoWorker",
    "ReadFailed",
    "Snapshot",
    "Update",
    "compare",
]

if TYPE_CHECKING:
    from foliocast_client._changes import Change, Changes, compare
    from foliocast_client._client import Client
    from foliocast_client._errors import FoliocastError, NatsUnavailable, NoWorker, ReadFailed
    from foliocast_client._updates import Update
    from foliocast_client.structs import AlertEvent, Event, Snapshot
else:
    # pytest imports this package in every run, for its plugin. So nats-py and msgspec are loaded only at first use.
    _MODULES = {
        "AlertEvent": "structs",
        "Change": "_changes",
        "Changes": "_changes",
        "Client": "_client",
        "Event": "structs",
        "FoliocastError": "_errors",
        "NatsUnavailable": "_errors",
        "NoWorker": "_errors",
        "ReadFailed": "_errors",
        "Snapshot": "structs",
        "Update": "_updates",
        "compare": "_changes",
    }

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
