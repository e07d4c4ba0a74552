"""A real PostgreSQL on loopback, which a test can stop, start, freeze and thaw."""

import asyncio
import contextlib
import functools
import itertools
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.harness.postgres_programs import MISSING, UNPACKED, find_programs
from tests.harness.processes import free_port

_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",
    "autovacuum": "off",
    "jit": "off",
    "shared_buffers": "16MB",
    "dynamic_shared_memory_type": "mmap",
}

_CLEAN_UP = """
cat >/dev/null
if pid=$(head -n 1 "$0/data/postmaster.pid"); then
  kill -QUIT "$pid" && kill -CONT "$pid"
  for _ in $(seq 200); do [ -e "$0/data/postmaster.pid" ] && sleep 0.05; done
fi
rm -rf "$0"
"""
"""Waits until its input closes, which also happens if the tests are killed. Then it ends the server in folder $0."""


class Postgres:
    """A server whose `url` names an empty database. Make it with `running_postgres`."""

    def __init__(self, programs, folder):
        self.port = free_port()
        self.password = secrets.token_hex(12)
        self.url = self.url_of("postgres")
        self._programs = programs
        self._folder = folder
        self._numbers = itertools.count(1)
        self._popen = None
        self._frozen = []

    def url_of(self, name):
        return f"postgresql://foliocast:{self.password}@127.0.0.1:{self.port}/{name}"

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def execute(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(statement)

    @contextlib.contextmanager
    def new_database(self):
        """The URL of one more empty database."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        yield self.url_of(name)
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")

    async def start(self):
        await asyncio.to_thread(self._start)

    async def stop(self):
        """It ends every connection, and keeps what was committed."""
        self.thaw()
        self._popen.send_signal(signal.SIGINT)
        await asyncio.to_thread(self._popen.wait)

    def freeze(self):
        """Connections stay open and new ones are accepted, but nothing is answered."""
        server = psutil.Process(self._popen.pid)
        server.suspend()
        self._frozen = [server, *server.children()]
        for process in self._frozen:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()

    def thaw(self):
        while self._frozen:
            with contextlib.suppress(psutil.NoSuchProcess):
                self._frozen.pop().resume()

    def _create(self):
        (self._folder / "password").write_text(self.password)
        if os.getuid() == 0:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, "nobody")
            if self._programs.is_relative_to(UNPACKED):  # it may be in root's home, which nobody else can read
                copy = shutil.copytree(UNPACKED, self._folder / "programs", symlinks=True)
                self._programs = copy / self._programs.relative_to(UNPACKED)
        options = ["--username=foliocast", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8"]
        assert self._spawn("initdb", "--no-sync", "--no-locale", *options).wait() == 0, self.log

    def _start(self):
        settings = [f"--{name}={value}" for name, value in _SETTINGS.items()]
        self._popen = self._spawn("postgres", f"--port={self.port}", *settings)
        while not self._answers():
            assert self._popen.poll() is None, self.log
            time.sleep(0.02)

    def _answers(self):
        try:
            self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True

    def _spawn(self, program, *arguments):
        environ = {"PATH": os.defpath, "LC_ALL": "C", "PGDATA": "data"}
        libraries = self._programs.parent / "libraries"  # those that scripts/setup unpacked with the server
        if libraries.exists():
            environ["LD_LIBRARY_PATH"] = str(libraries)
        with (self._folder / "log").open("ab") as log:
            return subprocess.Popen(
                [self._programs / program, *arguments],
                cwd=self._folder,
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **_not_root(),
            )


@contextlib.contextmanager
def running_postgres():
    programs = find_programs()
    if programs is None:
        pytest.skip(MISSING)
    # Not under pytest's folder, which only its owner may enter.
    folder = Path(tempfile.mkdtemp(prefix="foliocast-test-postgres-"))
    cleaner = subprocess.Popen(
        ["sh", "-c", _CLEAN_UP, folder], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    )
    server = Postgres(programs, folder)
    try:
        server._create()
        server._start()
        yield server
    finally:
        server.thaw()
        cleaner.communicate()
        if server._popen is not None:
            server._popen.wait()


@functools.cache
def _not_root():
    """Arguments for `Popen`. PostgreSQL refuses to run as root."""
    if os.getuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
