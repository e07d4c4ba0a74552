import json
import runpy

import pytest
from jsonschema import Draft202012Validator

from foliocast.settings.database_url import sqlite_url
from tests.harness.processes import ROOT

SPECS = ROOT / "docs" / "specs"


def validator(name):
    schema = json.loads((SPECS / name).read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.mark.parametrize(
    ("path", "text"),
    runpy.run_path(ROOT / "scripts" / "specs.py")["documents"]().items(),
    ids=lambda v: getattr(v, "name", ""),
)
def test_the_file_is_what_the_code_generates(path, text):
    assert path.read_text() == text, "Run .venv/bin/python scripts/specs.py"


async def test_real_snapshots_and_events_fit_their_schemas(rig):
    await rig.worker()
    async with rig.agent() as agent:
        await agent.trade()
        await agent.trade(option_type="put", strike=500, expiration="2036-06-20")
        await agent.plan()
        await agent.status()
    snapshot = json.loads((await (await rig.bucket()).get("paper-001")).value)
    validator("snapshot.schema.json").validate(snapshot)
    assert not validator("snapshot.schema.json").is_valid(
        snapshot | {"account": snapshot["account"] | {"balance": "1"}}
    )
    for seq in range(1, 6):
        event = await rig.nats.jetstream().get_msg("foliocast_trades", seq)
        validator("event.schema.json").validate(json.loads(event.data))


async def test_a_real_alert_s_event_fits_its_schema(rig, tmp_path):
    rig.variables["FOLIOCAST_DATABASE_URL"] = sqlite_url(tmp_path / "foliocast.db")
    alerts = await rig.nats.subscribe("foliocast.alerts.paper-001")
    await rig.worker()
    async with rig.agent() as agent:
        await agent.trade()
        await agent.call("set_alert", metric="price", symbol="SPY", direction="above", threshold=0, note="n")
    validator("alert.schema.json").validate(json.loads((await alerts.next_msg(20)).data))
