"""What an earlier version stored opens whole. Each folder holds one account, as that format wrote it."""

import shutil
from datetime import datetime

import pytest

from backends.platform import PlatformBackend
from paper_backend.repository.outbox import OutboxRepository
from schemas import wire
from schemas.events import Event
from schemas.snapshot import Snapshot
from tests.harness import platform
from tests.harness.adapters import pick, snapshot_of
from tests.harness.agent import exact
from tests.harness.processes import ROOT, run

pytestmark = pytest.mark.parametrize(
    "folder", sorted((ROOT / "tests" / "fixtures").glob("format-*")), ids=lambda f: f.name
)


def cash(snapshot):
    return pick(snapshot["account"], "account_id", "balance", "starting_balance", "buying_power")


def holdings(snapshot):
    positions = snapshot["stock_positions"] + snapshot["option_positions"]
    return [(*pick(p, "symbol", "quantity", "avg_price"), p.get("strike"), p.get("expiration")) for p in positions]


def assert_same_but_for_prices(snapshot, stored):
    assert cash(snapshot) == cash(stored)
    assert holdings(snapshot) == holdings(stored)
    assert snapshot["pending_trades"] == [{"stage": "planned", **trade} for trade in stored["pending_trades"]]
    assert snapshot["recent_trades"] == stored["recent_trades"]


def contains(new, old):
    if isinstance(old, dict):
        return all(name in new and contains(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


async def test_the_paper_database(folder, tmp_path, clock, pool):
    then = exact((folder / "snapshot.json").read_text())
    clock.now = datetime.fromisoformat(then["freshness"]["built_at"]).timestamp()
    shutil.copy(folder / "paper.db", tmp_path / "platform.db")
    async with platform.Platform(tmp_path, clock).running() as paper:
        backend = PlatformBackend(pool, paper.url, platform.TOKEN)
        assert_same_but_for_prices(await snapshot_of(backend), then)
        trade = then["recent_trades"][0]
        announced = [row.event.id for row in OutboxRepository(paper.db).unsent("new")]
        repeated = await backend.confirm(trade["trade_id"], 30)
        assert repeated.executed_price == trade["price"]
        plan = then["pending_trades"][0]
        confirmed = await backend.confirm(plan["trade_id"], 30)
        assert confirmed.new_balance == then["account"]["balance"] - plan["quantity"] * plan["price"] * (
            100 if "strike" in plan else 1
        )
        assert (await snapshot_of(backend))["account"]["buying_power"] == then["account"]["buying_power"]
        recorded = [exact(line) for line in (folder / "recording.jsonl").read_text().splitlines()]
        assert announced == [line["id"] for line in recorded if line["type"] not in ("account.opened", "price.changed")]
    paper.db.close()


async def test_the_recording(folder, newcomer):
    replayed = exact((await run("replay", folder / "recording.jsonl", "--json", environ=newcomer)).stdout)
    assert_same_but_for_prices(replayed, exact((folder / "snapshot.json").read_text()))


@pytest.mark.parametrize(("name", "kind"), [("snapshot.json", Snapshot), ("event.json", Event)])
def test_what_nats_holds(folder, name, kind):
    stored = (folder / name).read_bytes()
    assert contains(exact(wire.encode(wire.decode(stored, kind))), exact(stored))
