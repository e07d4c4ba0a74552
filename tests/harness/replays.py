"""`foliocast replay` in the test's own process, which saves the second that the command takes to start."""

import contextlib
import io

from foliocast.commands.replay import replay
from foliocast.settings import read_settings


async def replayed_lines(environ, path, *, each=False):
    """What `replay --json` prints."""
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())) as stdout:
        await replay(read_settings(environ), path, as_json=True, each=each)
    return stdout.buffer.getvalue().splitlines()
