"""A test of your own that replays a recording. Run it with `pytest`, with `foliocast` on PATH."""

import json
import subprocess
from decimal import Decimal
from pathlib import Path

RECORDING = Path(__file__).parent / "recordings" / "ordinary-day.jsonl"


def replay(recording, *options):
    command = ["foliocast", "replay", recording, "--json", *options]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return [json.loads(line, parse_float=Decimal) for line in lines]


def test_the_day_ends_with_25_spy_and_a_profit():
    [snapshot] = replay(RECORDING)
    assert {p["symbol"]: p["quantity"] for p in snapshot["stock_positions"]} == {"KO": 40, "SPY": 25}
    assert snapshot["summary"]["day_pl"] == Decimal("84.00")


def test_no_position_was_ever_over_half_of_the_account():
    for snapshot in replay(RECORDING, "--each"):
        assert all(p["market_value"] < snapshot["summary"]["equity"] / 2 for p in snapshot["stock_positions"])
