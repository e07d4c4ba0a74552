"""A sandbox that is missing, ends or hangs."""

import math
import sys

import psutil
import pytest

from foliocast_client.testing import Sandbox, SandboxError, _sandbox
from tests.harness.waiting import until


def process_of(account):
    return psutil.Process(account._process._popen.pid)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_missing_command_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with Sandbox() as sandbox, pytest.raises(SandboxError, match=r"(?s)not on PyPI.*pipx install \.") as raised:
        sandbox.new_account()
    assert raised.value.code == "unavailable"


def test_a_sandbox_that_cannot_start_gives_its_own_words_and_is_tried_once(monkeypatch, tmp_path):
    command = tmp_path / "foliocast"
    command.write_text(f"#!/bin/sh\necho run >>'{tmp_path}/runs'\necho 'nats-server was not found' >&2\nexit 3\n")
    command.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with Sandbox() as sandbox:
        for _ in range(2):
            with pytest.raises(SandboxError, match=r"(?s)exit code 3.*nats-server was not found"):
                sandbox.new_account()
    assert (tmp_path / "runs").read_text() == "run\n"


async def test_a_dead_sandbox_fails_its_accounts_and_is_replaced_for_the_next():
    with Sandbox() as sandbox:
        account = sandbox.new_account()
        account.move_cash(1)
        process_of(account).kill()
        for _ in range(2):
            with pytest.raises(SandboxError, match="has ended, with signal 9"):
                account.snapshot()
        replacement = sandbox.new_account()
        assert replacement.snapshot().account.balance == 100_000
        family = [process_of(replacement), *process_of(replacement).children(recursive=True)]
    await until(lambda: all(map(has_ended, family)))
    with pytest.raises(SandboxError, match="closed"):
        replacement.snapshot()


@pytest.mark.parametrize("note", ["", "x" * 1_000_000], ids=["reading", "writing"])
async def test_a_hung_sandbox_is_an_error_and_is_ended(note):
    with Sandbox(timeout=0.5) as sandbox:
        account = sandbox.new_account()
        process = process_of(account)
        family = [process, *process.children(recursive=True)]
        process.suspend()
        with pytest.raises(SandboxError, match=r"did not answer within 0\.5 s"):
            account.open(positions=[{"symbol": "KO", "quantity": 1, "avg_price": 1, "note": note}])
        await until(lambda: all(map(has_ended, family)))


@pytest.mark.parametrize("timeout", [0, math.inf, math.nan])
def test_a_time_limit_that_cannot_be_kept_is_refused(timeout):
    with pytest.raises(ValueError, match="timeout"):
        Sandbox(timeout=timeout)


def test_after_an_interrupted_call_no_line_gets_another_s_answer(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    with Sandbox() as sandbox:
        account = sandbox.new_account()
        monkeypatch.setattr(account._process, "_read_some", interrupt)
        with pytest.raises(KeyboardInterrupt):
            account.move_cash(1)
        monkeypatch.undo()
        with pytest.raises(SandboxError, match="interrupted"):
            account.snapshot()


def test_a_full_sandbox_keeps_its_accounts_and_another_takes_the_next(monkeypatch):
    monkeypatch.setattr(_sandbox, "ACCOUNTS_IN_A_PROCESS", 2)
    with Sandbox() as sandbox:
        accounts = [sandbox.new_account() for _ in range(3)]
        first, second, third = (account.env["NATS_URL"] for account in accounts)
    assert first == second != third
