"""Finding the nats-server program, and configuring it for one user on one machine."""

import contextlib
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from foliocast.home.files import write_private
from foliocast.settings import Settings
from foliocast.stack.children import ChildProcess
from foliocast.stack.folder import StackFolder
from schemas.errors import CommandFailed

USER = "foliocast"
MAX_PAYLOAD = 8 * 2**20
MAX_FILE_STORE = 2**40
"""By default the server takes a share of the space that is free when it starts, and keeps to that for good."""

# What the server logs when a write fails for lack of space. It then turns JetStream, or one stream, off for good.
_OUT_OF_SPACE = re.compile("no space left|quota exceeded|file too large|JetStream out of", re.IGNORECASE)

# Desktop clients start their servers with a bare PATH, and Debian installs the program in /usr/sbin.
_FOLDERS = (
    f"{sys.prefix}/bin",
    "/usr/sbin",
    "/usr/bin",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/opt/homebrew/bin",
    "/opt/local/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "~/.local/bin",
    "~/go/bin",
)


def find(settings: Settings) -> str:
    """The program's path: the one in the settings, or else the first in `PATH` or in the usual folders."""
    folders = [os.path.expanduser(folder) for folder in _FOLDERS]  # noqa: PTH111 (pathlib's raises if there is no home)
    path = settings.environ.get("PATH")
    if path:
        folders.insert(0, path)
    program = settings.nats_server or shutil.which("nats-server", path=os.pathsep.join(folders))
    if program:
        return str(program)
    raise CommandFailed(
        "The program nats-server was not found. Install it with `sudo apt install nats-server` or "
        "`brew install nats-server`, or set FOLIOCAST_NATS_SERVER to its path, or set NATS_URL to use a running server."
    )


def reports_full_disk(line: str) -> bool:
    """Whether this line of the server's log means that it must be started again once there is room."""
    return _OUT_OF_SPACE.search(line) is not None


def new_password() -> str:
    return secrets.token_hex(24)


def url(port: int, password: str) -> str:
    return f"nats://{USER}:{password}@127.0.0.1:{port}"


def configure(program: str, folder: Path, port: int, password: str) -> list[str]:
    """Write the configuration into `folder`, and return the command that runs a server with it.

    The password is in a file because anyone can read a command line.
    """
    config = {
        "listen": f"127.0.0.1:{port}",
        "max_payload": MAX_PAYLOAD,
        "authorization": {"user": USER, "password": password},
        "jetstream": {"store_dir": str(folder / "nats"), "max_file_store": MAX_FILE_STORE},
    }
    config_file = StackFolder(folder).nats_config
    write_private(config_file, json.dumps(config, indent=1, ensure_ascii=False))
    return [program, "-c", str(config_file)]


@contextlib.asynccontextmanager
async def throwaway(settings: Settings, folder: Path) -> AsyncIterator[str]:
    """A server that keeps its data in `folder` and ends with the block. Yields its URL.

    If this process is killed inside the block, the server still ends, and the folder is deleted.
    """
    port = free_port()
    password = new_password()
    command = configure(find(settings), folder, port, password)
    with contextlib.ExitStack() as guards:

        def guard(name: str, pid: int) -> None:
            guards.enter_context(_cleaned_up_if_killed(pid, folder))

        server = ChildProcess("nats-server", command, settings.environ, on_start=guard, port=port)
        try:
            await server.start()
            yield url(port, password)
        finally:
            await server.stop()


@contextlib.contextmanager
def _cleaned_up_if_killed(pid: int, folder: Path) -> Iterator[None]:
    """A shell waits for its input to close, which the system does for a process that is killed."""
    script = 'trap "" INT TERM HUP; read -r _; kill -9 "$1"; rm -rf -- "$2"'
    command = ["/bin/sh", "-c", script, "foliocast-clean-up", str(pid), str(folder)]
    nowhere = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, env={"PATH": os.defpath}
    ) as shell:
        try:
            yield
        finally:
            shell.kill()


def free_port(wanted: int = 0) -> int:
    """`wanted` if it is free, so that a stack keeps its addresses from one run to the next. Otherwise any free port."""
    try:
        with socket.create_server(("127.0.0.1", wanted)) as listener:
            return int(listener.getsockname()[1])
    except OSError:
        if not wanted:
            raise
        return free_port()
