"""Importing a large module without holding up the event loop."""

import asyncio
import importlib

_imported: set[str] = set()
"""`sys.modules` will not do, since it also has a module that another thread is still importing."""


async def import_in_thread(name: str) -> None:
    """Afterwards an import statement finds the module at once."""
    if name not in _imported:
        await asyncio.to_thread(importlib.import_module, name)
        _imported.add(name)
