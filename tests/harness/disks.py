"""A small disk that a test can fill or make read-only, with no special rights."""

import asyncio
import contextlib
import shutil
from pathlib import Path

import pytest

from tests.harness.agent import stdio_agent
from tests.harness.processes import FOLIOCAST, run


class SmallDisk:
    """A tmpfs in a mount namespace of its own. Only the commands that are run through it see it at `folder`."""

    def __init__(self, folder, pid):
        self.folder = folder
        self._enter = ("nsenter", f"--target={pid}", "--user", "--mount", "--preserve-credentials")
        self._root = Path(f"/proc/{pid}/root")

    def seen_from_outside(self, path):
        return self._root / path.relative_to("/")

    async def run(self, *arguments, environ, program=FOLIOCAST):
        return await run(*self._enter[1:], program, *arguments, environ=environ, program=self._enter[0])

    def agent(self, environ):
        return stdio_agent(environ, command=(*self._enter, FOLIOCAST, "gateway"))

    def fill(self):
        with contextlib.suppress(OSError), self.seen_from_outside(self.folder / "filler").open("ab", 0) as filler:
            while True:
                filler.write(bytes(2**16))

    def make_room(self):
        filler = self.seen_from_outside(self.folder / "filler")
        if filler.exists():
            filler.unlink()

    async def make_read_only(self):
        result = await self.run("-o", "remount,bind,ro", self.folder, environ=None, program="mount")
        assert result.returncode == 0, result.stderr


@contextlib.asynccontextmanager
async def small_disk(folder):
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("this system has no mount namespaces")
    folder.mkdir()
    script = 'mount -t tmpfs -o size=48m none "$0" && echo mounted && exec cat'
    holder = await asyncio.create_subprocess_exec(
        "unshare", "--map-root-user", "--mount", "sh", "-c", script, folder, stdin=-1, stdout=-1
    )
    try:
        if not await holder.stdout.readline():
            pytest.skip("this user may not make a mount namespace")
        yield SmallDisk(folder, holder.pid)
    finally:
        await holder.communicate(b"")
