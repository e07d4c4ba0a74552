"""Running programs that use foliocast-client, whether or not this environment has it installed."""

import importlib.metadata
import os
import sys
from pathlib import Path

from tests.harness.processes import ROOT, clean_environ, run

CLIENT = ROOT / "client"


def user_environ(home, **variables):
    """With `foliocast` on PATH, the client importable, and its pytest plugin loaded."""
    environ = clean_environ(home, PYTHONPATH=CLIENT, PYTHONUNBUFFERED=1)
    environ = {name: value for name, value in environ.items() if not name.startswith("PYTEST_")}
    environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environ['PATH']}"
    if not importlib.metadata.entry_points(group="pytest11", name="foliocast"):
        environ["PYTEST_PLUGINS"] = "foliocast_client._pytest_plugin"
    return environ | {name: str(value) for name, value in variables.items()}


async def run_pytest(folder, *arguments, environ):
    options = "-p", "no:cacheprovider", "-p", "no:hypothesispytest"
    return await run("-m", "pytest", *options, *arguments, environ=environ, cwd=folder, program=sys.executable)
