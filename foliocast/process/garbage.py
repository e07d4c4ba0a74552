"""How often a process collects its garbage."""

import atexit
import gc

OBJECTS_BETWEEN_COLLECTIONS = 20_000
"""At Python's default, a read of thousands of positions spends a sixth of its time in the garbage collector."""


def spare_the_collector() -> None:
    """Call it before the large imports, which make little garbage."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # Python would search every loaded library for cycles as it exits, which takes a fifth of a short command.
    atexit.register(gc.freeze)
