"""The embedded stack on a disk that is full, or read-only."""

import contextlib
import json
import shutil

import psutil
import pytest

from tests.harness.agent import held
from tests.harness.disks import small_disk
from tests.harness.processes import ROOT
from tests.harness.waiting import until


@pytest.fixture
async def disk(tmp_path, newcomer):
    """The disk that holds the newcomer's home."""
    async with small_disk(tmp_path / "home") as disk:
        yield disk
        disk.make_room()
        await disk.run("down", environ=newcomer)


def stack_file(disk, name):
    path = disk.seen_from_outside(disk.folder / "stacks" / "simulated" / name)
    return path.read_text() if path.exists() else ""


def stack_process(disk, name):
    pid, _ = json.loads(stack_file(disk, "state.json"))["processes"][name]
    return psutil.Process(pid)


def running_children(disk):
    children = []
    for child in stack_process(disk, "supervisor").children():
        with contextlib.suppress(psutil.NoSuchProcess):  # it has just been reaped, or is a zombie
            if child.status() != psutil.STATUS_ZOMBIE:
                children.append(child)
    return children


async def test_jetstream_works_again_once_a_full_disk_has_room(disk, newcomer):
    async with disk.agent(newcomer | {"CACHE_TTL_PORTFOLIO": "0"}) as agent:
        await agent.trade("buy", 1)
        disk.fill()
        # Each read writes a snapshot, and the first few still fit into blocks that the files have.
        while await agent.reads_from("snapshot"):
            pass
        disk.make_room()
        answer = await until(lambda: agent.reads_from("snapshot"), 40)
        assert held(answer) == 1
        assert (await agent.trade("buy", 1)).get("announced", True)
    assert "after a full disk" in stack_file(disk, "stack.log")


async def test_a_child_that_dies_on_a_full_disk_is_started_again_each_time(disk, newcomer):
    await disk.run("status", environ=newcomer)
    disk.fill()
    for _ in range(2):
        [child] = running_children(disk)
        child.kill()
        await until(lambda: running_children(disk) not in ([], [child]))  # noqa: B023
    disk.make_room()
    await until(lambda: stack_file(disk, "stack.log").count("nats-server stopped") == 2)
    await until(lambda: any(str(each.pid) in stack_file(disk, "state.json") for each in running_children(disk)))


async def test_a_trade_on_a_full_disk_is_refused_and_blames_the_disk(disk, newcomer):
    async with disk.agent(newcomer) as agent:
        await agent.status()
        disk.fill()
        error = await agent.error("plan_trade", symbol="KO", side="buy", quantity=1)
    assert "disk" in error["message"]
    assert error["code"] in ("rejected", "backend_unavailable")  # by which of the two databases meets it first


async def test_a_stack_that_cannot_start_on_a_full_disk_says_so(disk, newcomer):
    disk.fill()
    result = await disk.run("status", environ=newcomer)
    assert "is full" in result.stderr


async def test_no_command_meets_a_read_only_home_with_a_traceback(disk, newcomer, tmp_path):
    await disk.run("status", environ=newcomer)
    await disk.run("down", environ=newcomer)
    await disk.make_read_only()
    commands = ["status", "watch", "doctor", "up", "worker", "paper --listen :0", "gateway --http :0"]
    commands += [f"record {tmp_path}/out", "account new", "account use paper-001", "account rotate paper-001", "down"]
    for command in commands:
        result = await disk.run(*command.split(), environ=newcomer)
        assert "Traceback" not in result.stderr, command
        assert "Read-only file system" in result.stderr + result.stdout, command


def leave_database_of_format_1(disk):
    """As a killed backend leaves it. The room that the index of its log takes lets SQLite open it on a full disk."""
    home = disk.seen_from_outside(disk.folder)
    shutil.copyfile(ROOT / "tests" / "fixtures" / "format-1" / "paper.db", home / "paper.db")
    (home / "paper.db-shm").write_bytes(bytes(2**15))


async def test_a_database_of_format_1_is_migrated_once_its_disk_has_room(disk, newcomer):
    leave_database_of_format_1(disk)
    disk.fill()
    assert "is full" in (await disk.run("account", "list", environ=newcomer)).stderr
    disk.make_room()
    assert "paper-001" in (await disk.run("account", "list", environ=newcomer)).stdout


@pytest.mark.parametrize("command", ["new", "reset --yes", "use paper-001", "rotate paper-001"])
@pytest.mark.parametrize("can_be_opened", [True, False])
async def test_an_account_command_says_that_the_disk_is_full(disk, newcomer, command, can_be_opened):
    leave_database_of_format_1(disk)
    if not can_be_opened:
        disk.seen_from_outside(disk.folder / "paper.db-shm").unlink()
    disk.fill()
    result = await disk.run("account", *command.split(), environ=newcomer)
    assert result.stderr == f"Error: The disk that holds {disk.folder}/paper.db is full. Free some space on it.\n"
