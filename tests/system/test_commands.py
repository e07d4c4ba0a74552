import asyncio
import json

import pytest

from tests.harness.agent import exact, held
from tests.harness.local_gateway import local_agent
from tests.harness.processes import FOLIOCAST, ROOT, run
from tests.harness.waiting import until


async def test_an_account_is_opened_traded_listed_and_reset_only_after_a_yes(newcomer):
    assert "no paper account yet" in (await run("account", "list", environ=newcomer)).stdout
    tokens = []
    for _ in range(2):
        opened = await run("account", "new", environ=newcomer)
        tokens.append(opened.stdout.split("TRADING_TOKEN=")[1].strip())
    async with local_agent(newcomer | {"TRADING_TOKEN": tokens[1]}) as agent:
        done = await agent.trade("buy", 3)
        listing = (await run("account", "list", environ=newcomer)).stdout
        assert listing.splitlines()[-1].split() == ["paper-002", "simulated", f"{done['new_balance']:,}", "1"]
        for arguments, answer, status in (["paper-002"], b"n\n", 1), (["paper-002"], b"", 1), ([], b"y\n", 2):
            assert (await run("account", "reset", *arguments, environ=newcomer, stdin=answer)).returncode == status
        assert held(await agent.reads_from("snapshot")) == 3
        assert (await run("account", "reset", "paper-002", environ=newcomer, stdin=b"y\n")).returncode == 0

        async def is_flat():
            status = await agent.status()
            return status["account"]["balance"] == 100_000 and held(status) == 0 and status["recent_trades"] == []

        await until(is_flat, 5)


async def test_watch_prints_each_snapshot_once_keeps_it_warm_and_ends_quietly_with_its_pipe(rig):
    await rig.worker(CACHE_TTL_PORTFOLIO=1, FOLIOCAST_KEEP_WARM=2)
    command = f"set -o pipefail; {FOLIOCAST} watch --json | head -n 6"
    watch = await asyncio.create_subprocess_exec("bash", "-c", command, env=rig.environ(), stdout=-1, stderr=-1)
    snapshots = [exact(await watch.stdout.readline()) for _ in range(6)]
    times = [snapshot["freshness"]["built_at"] for snapshot in snapshots]
    assert times == sorted(set(times))
    assert await watch.stderr.read() == b""
    await watch.wait()


async def test_status_reports_a_failure_in_the_form_that_was_asked_for(rig):
    result = await rig.run("status", "--json", TRADING_TOKEN="wrong")
    assert result.returncode == 1
    assert exact(result.stdout)["error"]["code"] == "unauthorized"


# A terminal takes the first for the start of a command, and the second reverses the text after it.
UNRULY_ID = "desk\x9b2J\u202e-é"


@pytest.mark.parametrize("command", ["status", "watch"])
async def test_json_of_a_snapshot_has_no_character_that_a_terminal_obeys(rig, command):
    rig.platform.open_account(UNRULY_ID, "unruly")
    environ = rig.environ(TRADING_TOKEN="unruly")
    process = await asyncio.create_subprocess_exec(FOLIOCAST, command, "--json", env=environ, stdout=-1)
    line = (await process.stdout.readline()).decode().removesuffix("\n")
    if command == "watch":
        process.terminate()
    await process.wait()
    assert line.isprintable()
    assert exact(line)["account"]["account_id"] == UNRULY_ID


async def test_json_of_a_replay_has_no_character_that_a_terminal_obeys(newcomer, tmp_path):
    recording = (ROOT / "tests" / "fixtures" / "format-1" / "recording.jsonl").read_text()
    (tmp_path / "unruly.jsonl").write_text(recording.replace('"paper-001"', json.dumps(UNRULY_ID)))
    result = await run("replay", tmp_path / "unruly.jsonl", "--json", environ=newcomer)
    assert result.stdout.removesuffix("\n").isprintable()
    assert exact(result.stdout)["account"]["account_id"] == UNRULY_ID


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "is empty"), (b"\xff\xfe", "is not UTF-8"), (b"two words", "holds a space")]
)
async def test_a_damaged_token_file_is_named_as_the_cause(newcomer, tmp_path, content, cause):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "simulated.token").write_bytes(content)
    result = await run("status", environ=newcomer)
    assert f"simulated.token {cause}" in result.stderr
    assert result.returncode == 2
