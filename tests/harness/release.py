"""The first release, taken from git, to run beside this version."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.harness.processes import ROOT

RELEASE = "404ca79"


class Release(NamedTuple):
    folder: Path
    command: tuple[str, ...]


def unpack_release(folder):
    """None without git or in a copy that lacks the history."""
    if shutil.which("git") is None:
        return None
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        return None
    folder.mkdir(exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", "-x", "tests", folder], check=True)  # as pip would
    # It fails unless it is the released code that runs, and the processes that it starts are the release's too.
    code = (
        f"import os, sys; sys.path.insert(0, {str(folder)!r}); os.environ['PYTHONPATH'] = sys.path[0]; "
        "import foliocast.cli as cli; assert cli.__file__.startswith(sys.path[0]); cli.main()"
    )
    return Release(folder, (sys.executable, "-P", "-c", code))
