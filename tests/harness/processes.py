import asyncio
import contextlib
import fcntl
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from foliocast.settings import throwaway_settings
from foliocast.stack import nats_server
from tests.harness.waiting import until

ROOT = Path(__file__).parents[2]
FOLIOCAST = str(Path(sys.executable).parent / "foliocast")
CURRENT_NATS = Path(sys.executable).with_name("nats-server-current")
"""Where scripts/setup puts the newest nats-server that it can get."""

_reservations = []


def free_port():
    """A port that stays ours while its server is down: no other test and no outgoing connection gets it."""
    folder = Path(tempfile.gettempdir()) / f"foliocast-test-ports-{os.getuid()}"
    folder.mkdir(exist_ok=True)
    while True:
        port = random.SystemRandom().randrange(20_000, 30_000)
        lock = (folder / str(port)).open("w")
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _reservations.append(lock)
            if len(_reservations) > 100:
                _reservations.pop(0).close()
            return port
        lock.close()


def clean_environ(home, **variables):
    """The environment without any of the developer's own settings."""
    return {**throwaway_settings(os.environ, str(home)).environ, **{k: str(v) for k, v in variables.items()}}


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    def __init__(self, command, log, environ=None, cwd=None):
        self.command, self.log_file, self.environ, self.cwd = command, log, environ, cwd
        self.popen = None

    def start(self):
        with self.log_file.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command, env=self.environ, cwd=self.cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self

    @property
    def log(self):
        return self.log_file.read_text()

    def kill(self):
        if self.popen:
            self.popen.kill()
            self.popen.wait()

    def freeze(self):
        """Returns once every thread has stopped. On a busy machine, one can go on for a while after the signal."""
        self.popen.send_signal(signal.SIGSTOP)
        _, status = os.waitpid(self.popen.pid, os.WUNTRACED)
        assert os.WIFSTOPPED(status)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)

    async def exited(self):
        await until(lambda: self.popen.poll() is not None)
        return self.popen.returncode

    async def terminate(self):
        self.popen.terminate()
        return await self.exited()


def nats_program():
    return nats_server.find(throwaway_settings(os.environ, tempfile.gettempdir()))


def hosted_account(max_payload=None, **jetstream_limits):
    """The options of a `NatsServer` that puts every client in one account with these limits."""
    account = {"users": [{"user": "guest", "password": "guest"}], "jetstream": jetstream_limits or "enabled"}
    if max_payload:
        account["limits"] = {"max_payload": max_payload}
    return {"accounts": {"HOSTED": account}, "no_auth_user": "guest"}


class NatsServer(Process):
    def __init__(self, folder, *, jetstream=True, domain=None, **options):
        folder.mkdir(parents=True, exist_ok=True)
        self.port, self.store = free_port(), folder / "store"
        self.url = f"nats://127.0.0.1:{self.port}"
        storage = {"jetstream": {"store_dir": str(self.store)}} if jetstream else {}
        if domain:
            storage["jetstream"]["domain"] = domain
        (folder / "nats.conf").write_text(
            json.dumps({"listen": f"127.0.0.1:{self.port}", **storage, **options}, indent=1)
        )
        super().__init__([nats_program(), "-c", str(folder / "nats.conf")], folder / "nats.log")

    async def up(self):
        self.start()
        await until(lambda: listening(self.port))
        return self

    async def restart(self, *, empty=False):
        self.kill()
        if empty:
            shutil.rmtree(self.store)
        await self.up()


async def run(*arguments, environ, cwd=None, stdin=b"", program=FOLIOCAST):
    """Run a command to its end, without blocking the servers in this event loop."""
    process = await asyncio.create_subprocess_exec(
        program, *map(str, arguments), env=environ, cwd=cwd, stdin=-1, stdout=-1, stderr=-1
    )
    try:
        out, err = await process.communicate(stdin)
    finally:
        if process.returncode is None:
            process.kill()
    return subprocess.CompletedProcess(arguments, process.returncode, out.decode(), err.decode())
