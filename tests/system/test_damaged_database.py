"""Whoever meets a damaged `paper.db` is told which file it is, and the way back."""

import contextlib
import sqlite3

import pytest

from foliocast.home import default_account
from foliocast.settings import read_settings
from tests.harness.agent import held
from tests.harness.local_gateway import local_agent
from tests.harness.processes import run
from tests.harness.stacks import status

PAGE_BYTES = 4096


def fill_with_garbage(path):
    path.write_bytes(b"garbage!" * PAGE_BYTES)


def spoil_all_but_the_first_page(path):
    content = path.read_bytes()
    path.write_bytes(content[:PAGE_BYTES].ljust(len(content), b"x"))


def cut_short(path):
    path.write_bytes(path.read_bytes()[: 2 * PAGE_BYTES])


def replace_with_another_program_s(path):
    path.unlink()
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE recipes (name)")


@pytest.fixture
def path(newcomer):
    """A database with the default account."""
    settings = read_settings(newcomer)
    default_account.token(settings)
    return settings.paper_path


@pytest.mark.parametrize(
    "damage", [fill_with_garbage, spoil_all_but_the_first_page, cut_short, replace_with_another_program_s]
)
async def test_the_agent_doctor_and_down_name_the_file_and_point_to_restore(newcomer, path, damage):
    damage(path)
    async with local_agent(newcomer) as agent:
        error = await agent.error()
    doctor = await run("doctor", environ=newcomer)
    down = await run("down", environ=newcomer)
    for message in error["message"], doctor.stdout, down.stderr:
        assert str(path) in message
        assert "`foliocast restore`" in message
    assert doctor.returncode == 1
    assert down.returncode == 1


async def test_the_advice_brings_back_an_account_that_was_overwritten_while_the_stack_ran(newcomer, path, tmp_path):
    async with local_agent(newcomer) as agent:
        await agent.trade("buy", 2)
        await run("backup", tmp_path / "backup.zip", environ=newcomer)
        fill_with_garbage(path)
        error = await agent.error("plan_trade", symbol="KO", side="buy", quantity=1)
    doctor = await run("doctor", environ=newcomer)
    down = await run("down", environ=newcomer)
    for message in error["message"], doctor.stdout, down.stderr:
        assert "paper.db" in message
        assert "`foliocast restore`" in message
    path.parent.rename(tmp_path / "damaged")
    await run("restore", tmp_path / "backup.zip", environ=newcomer)
    assert held(await status(newcomer)) == 2
