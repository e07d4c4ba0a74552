"""The systemd unit and the launchd agent, whose commands run here without either."""

import configparser
import contextlib
import os
import plistlib
import shlex
import shutil
import subprocess

import pytest

from tests.harness.processes import FOLIOCAST, ROOT, Process, nats_program, run
from tests.harness.waiting import until

UNIT = ROOT / "deploy" / "foliocast.service"
AGENT = ROOT / "deploy" / "local.foliocast.plist"


@pytest.fixture
def user_home(tmp_path):
    """With foliocast where pipx puts it."""
    home = tmp_path / "user"
    for folder in ".local/bin", ".config/foliocast", "Library/Logs":
        (home / folder).mkdir(parents=True)
    (home / ".local/bin/foliocast").symlink_to(FOLIOCAST)
    return home


async def status_after_down(command, environ, log, newcomer):
    """Start the service's command, and stop its stack as the user does."""
    service = Process(command, log, environ).start()
    with contextlib.ExitStack() as running:
        running.callback(service.kill)
        await until(lambda: "The stack is running." in service.log or service.popen.poll() is not None, 60)
        assert (await run("down", environ=newcomer)).stdout == "Stopped 1 stack.\n", service.log
        return await service.exited()


def bare_environ(user_home):
    """About what a service gets."""
    environ = {"HOME": str(user_home), "PATH": "/usr/bin:/bin"}
    return environ | {"FOLIOCAST_NATS_SERVER": nats_program()}


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is missing")
def test_systemd_accepts_the_unit(user_home, tmp_path):
    environ = {"PATH": os.environ["PATH"], "HOME": str(user_home), "XDG_RUNTIME_DIR": str(tmp_path)}
    result = subprocess.run(["systemd-analyze", "--user", "verify", UNIT], env=environ, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert UNIT.name not in result.stderr  # an unknown key or value is only a warning


async def test_the_unit_runs_the_stack_and_does_not_undo_down(user_home, newcomer, tmp_path):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(UNIT)
    command = [word.replace("%h", str(user_home)) for word in shlex.split(unit["Service"]["ExecStart"])]
    environ = bare_environ(user_home) | {"FOLIOCAST_HOME": newcomer["FOLIOCAST_HOME"]}
    assert await status_after_down(command, environ, tmp_path / "journal", newcomer) == 0
    assert unit["Service"]["Restart"] == "on-failure"


async def test_the_agent_runs_the_stack_of_its_settings_file_and_does_not_undo_down(user_home, newcomer):
    agent = plistlib.loads(AGENT.read_bytes())
    (user_home / ".config/foliocast/env").write_text(f"FOLIOCAST_HOME='{newcomer['FOLIOCAST_HOME']}'\n")
    log = user_home / "Library/Logs/foliocast.log"
    assert await status_after_down(agent["ProgramArguments"], bare_environ(user_home), log, newcomer) == 0
    assert agent["KeepAlive"] == {"SuccessfulExit": False}
    assert agent["Label"] == AGENT.stem
