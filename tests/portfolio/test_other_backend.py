"""Two backends can both have an account `paper-001`, and one backend can have two addresses."""

import contextlib

import pytest

from foliocast.process import serving
from tests.harness.agent import held
from tests.harness.platform import Platform

either_kind = pytest.mark.parametrize("has_id", [True, False], ids=["says its id", "says no id"])


@pytest.fixture
async def other(rig, tmp_path, has_id):
    """A second backend, which takes the same token."""
    (tmp_path / "other").mkdir()
    async with Platform(tmp_path / "other").running() as other:
        rig.platform.without = other.without = () if has_id else ["backend_id"]
        yield other
    other.db.close()


@contextlib.asynccontextmanager
async def second_address(platform):
    listener = serving.listen("127.0.0.1", 0)
    async with serving.serving(platform, listener):
        yield serving.origin(listener)


@either_kind
async def test_a_snapshot_from_another_backend_is_never_served(rig, other, caplog):
    rig.platform.fill("buy", 7)
    other.fill("buy", 2)
    await rig.worker()
    await rig.shows(7)
    async with rig.agent(TRADING_API_URL=other.url) as agent:
        answers = [await agent.status() for _ in range(3)]
    assert [held(answer) for answer in answers] == [2, 2, 2]
    assert {answer["freshness"]["source"] for answer in answers} == {"direct"}
    assert "another backend" in caplog.text


@either_kind
async def test_two_flat_accounts_are_told_apart_as_soon_as_one_trades(rig, other):
    await rig.worker()
    await rig.settled()
    async with rig.agent(TRADING_API_URL=other.url) as agent:
        await agent.status()
        await agent.trade("buy", 3)
        assert held(await agent.status()) == 3


@either_kind
async def test_doctor_says_that_the_worker_has_another_backend(rig, other):
    other.fill("buy", 2)
    await rig.worker()
    result = await rig.run("doctor", TRADING_API_URL=other.url)
    assert result.returncode == 1
    assert "another backend" in result.stdout


@either_kind
async def test_one_backend_at_two_addresses_is_read_from_the_bucket(rig, has_id):
    rig.platform.without = () if has_id else ["backend_id"]
    await rig.worker()
    await rig.settled()
    async with second_address(rig.platform) as url, rig.agent(TRADING_API_URL=url) as agent:
        assert await agent.reads_from("snapshot")
        for shares in 1, 2:
            await agent.trade()
            assert held(await agent.reads_from("snapshot")) == shares
        await rig.acknowledged()
        rig.platform.fill()
        await rig.announce()
        await rig.shows(3)
        rig.platform.requests.clear()
        assert held(await agent.reads_from("snapshot")) == 3
    assert rig.platform.requests == []


@either_kind
async def test_record_refuses_another_backend_s_account_of_the_same_id(rig, other, tmp_path):
    other.fill("buy", 2)
    await rig.worker()
    await rig.settled()
    result = await rig.run("record", tmp_path / "day.jsonl", TRADING_API_URL=other.url)
    assert result.returncode == 1
    assert "paper-001 is built from another backend" in result.stderr
    assert not (tmp_path / "day.jsonl").exists()


@either_kind
async def test_record_takes_its_own_backend_at_a_second_address_after_an_unannounced_trade(rig, has_id, tmp_path):
    rig.platform.without = () if has_id else ["backend_id"]
    await rig.worker()
    await rig.settled()
    rig.platform.fill()
    async with second_address(rig.platform) as url:
        result = await rig.run("record", tmp_path / "day.jsonl", TRADING_API_URL=url)
    assert (result.returncode, result.stderr) == (0, "")


async def test_record_needs_no_backend_and_warns_if_it_cannot_ask_the_one_that_is_named(rig, tmp_path):
    await rig.worker()
    await rig.settled()
    alone = await rig.run("record", tmp_path / "day.jsonl", TRADING_API_URL="", TRADING_TOKEN="")
    assert (alone.returncode, alone.stderr) == (0, "")
    async with second_address(rig.platform) as url:
        unsure = await rig.run("record", tmp_path / "day.jsonl", TRADING_API_URL=url, TRADING_TOKEN="revoked")
    assert unsure.returncode == 0
    assert "nothing shows that it is from a backend" in unsure.stderr
