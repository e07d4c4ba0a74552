"""A recording that is played into a test's account ends as `foliocast replay` does."""

import json
import re

import msgspec
import pytest

from foliocast_client import Snapshot
from foliocast_client.testing import SandboxError
from foliocast_client.testing._recording import SCENARIOS
from tests.harness.processes import ROOT, clean_environ
from tests.harness.replays import replayed_lines

EXAMPLES = sorted((ROOT / "examples" / "recordings").glob("*.jsonl"))
STORED = sorted((ROOT / "tests" / "fixtures").glob("format-*/recording.jsonl"))
PUT = {"option_type": "put", "strike": 490, "expiration": "2026-05-26"}


def line(kind, time="10:00", envelope=None, **data):
    fields = {"type": kind, "subject": "a", "time": f"2026-05-26T{time}:00-04:00", "data": data, **(envelope or {})}
    return json.dumps(fields, ensure_ascii=False)


def buy(time="10:00", envelope=None, **data):
    return line("trade.executed", time, envelope, **{"symbol": "SPY", "side": "buy", "quantity": 1, "price": 5, **data})


def saved(tmp_path, *lines, name="day.jsonl"):
    (tmp_path / name).write_text("\n".join(lines))
    return tmp_path / name


def figures(snapshot):
    """All but `freshness`, the account's id, and the ids of expiries, which are made from that."""
    parts = msgspec.to_builtins(snapshot)
    del parts["freshness"], parts["account"]["account_id"]
    return re.sub(r"exp-\w+", "exp", json.dumps(parts, indent=1)).splitlines()


async def assert_plays_as_a_replay(sandbox, path, tmp_path):
    replayed = [Snapshot.from_json(text) for text in await replayed_lines(clean_environ(tmp_path), path)]
    assert replayed
    for snapshot in replayed:
        subject = snapshot.account.account_id if len(replayed) > 1 else None
        assert figures(sandbox.new_account().play(path, subject=subject)) == figures(snapshot)


@pytest.mark.parametrize("path", EXAMPLES + STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
async def test_each_example_and_stored_recording(sandbox, path, tmp_path):
    await assert_plays_as_a_replay(sandbox, path, tmp_path)


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
async def test_a_file_as_an_editor_or_a_spreadsheet_saves_it(sandbox, tmp_path, line_end):
    lines = [
        '{" Type": " Account.Opened", "SUBJECT": 7, "Time": " 2026-05-26t09:00:00z", "Data": {"Balance": "900.10"}}',
        "",
        buy("10:00", {"subject": "7", "id": None, "note": "a\u2028b\x0c"}, symbol="spy", quantity="2", trade_id=""),
        "  ",
        buy("10:01", {"subject": 7, "id": 1}, quantity=3).replace('"price": 5', '"price": 9, "price": 0.1234567890123'),
        buy("09:30", {"subject": 7}, Side=None),
    ]
    path = tmp_path / "day.jsonl"
    path.write_bytes(line_end.join(lines).encode("utf-8-sig"))
    await assert_plays_as_a_replay(sandbox, path, tmp_path)


async def test_what_a_replay_only_warns_of_passes_here_too(sandbox, tmp_path):
    row = {"symbol": "KO", "quantity": 1, "avg_price": 6, "Sector": "drinks"}
    path = saved(
        tmp_path,
        line("account.opened", balance=1000, stock_positions=[row]),
        buy("10:01", {"id": "x", "strategy": "dip"}, broker="b", asset_type="option"),
        buy("10:02", symbol="SPY260618C00540000"),
        buy("10:03", **{**PUT, "expiration": "2026-01-16", "strike": 1}, price=1),
        line("order.noted", "11:00", anything=1),
    )
    await assert_plays_as_a_replay(sandbox, path, tmp_path)


async def test_a_second_event_with_one_id_is_skipped_with_a_warning(sandbox, tmp_path):
    path = saved(tmp_path, buy("10:01", {"id": "x"}), buy("10:01", {"id": "x"}, quantity=50))
    with pytest.warns(UserWarning, match=r"day\.jsonl, line 2"):
        await assert_plays_as_a_replay(sandbox, path, tmp_path)


async def test_an_option_that_waits_for_its_closing_price_is_settled_at_the_end(sandbox, tmp_path):
    prices = line("price.changed", symbol="SPY", price=480), line("price.changed", "16:00", symbol="KO", price=60)
    await assert_plays_as_a_replay(sandbox, saved(tmp_path, buy(**PUT), *prices), tmp_path)


@pytest.mark.parametrize("side", ["buy", "sell_short"], ids=["one clock", "a clock each"])
async def test_another_account_s_lines_lapse_a_plan_only_where_they_do_in_a_replay(sandbox, tmp_path, side):
    plan = line("trade.planned", symbol="SPY", side="buy", quantity=1, price=5)
    await assert_plays_as_a_replay(sandbox, saved(tmp_path, plan, buy("11:00", {"subject": "b"}, side=side)), tmp_path)


def test_the_scenarios_are_kept_once_and_play_by_name(account):
    assert {path.resolve() for path in EXAMPLES if path.is_symlink()} == set(SCENARIOS.resolve().iterdir())
    assert account.play("gap-through-a-stop").summary.equity == 92_000


def test_a_recording_can_be_played_in_parts_and_line_by_line(account):
    playback = account.load("gap-through-a-stop")
    assert playback.play(until="2026-04-29T16:00:00-04:00").stock_positions[0].current_price == 197
    assert [snapshot.stock_positions[0].current_price for snapshot in playback] == [162, 158]


def test_a_second_recording_s_lines_are_not_taken_for_the_first_s(account, tmp_path):
    path = saved(tmp_path, buy())
    account.play(path)
    assert account.play(path).stock_positions[0].quantity == 2


def test_a_recording_that_the_clock_has_passed_is_refused(account, tmp_path):
    account.open(time="2027-01-01T00:00:00Z")
    with pytest.raises(SandboxError, match="cannot go back"):
        account.play(saved(tmp_path, buy()))


def test_a_recording_with_an_opening_is_refused_by_an_account_that_has_changed(account):
    account.move_cash(5)
    with pytest.raises(SandboxError, match=r"crash\.jsonl, line 1: The account is open already"):
        account.play("crash")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([buy(), "", buy(side="sell", quantity=2)], "line 3: Cannot sell 2 SPY"),
        ([buy(), "{"], "line 2: .*truncated"),
        (["[]"], "line 1: Expected `object`"),
        ([buy(envelope={"time": None})], "line 1: `time` is missing"),
        ([buy(envelope={"subject": " "})], "line 1: `subject` is missing"),
        ([buy(envelope={"time": "2026-05-26"})], "line 1: A time needs a UTC offset"),
        ([buy(), buy(envelope={"subject": "b"})], "with `subject`: 'a', 'b'"),
        ([""], "has no events"),
    ],
)
def test_a_broken_recording_names_the_line_and_the_cause(account, tmp_path, lines, cause):
    with pytest.raises(SandboxError, match=cause):
        account.play(saved(tmp_path, *lines))


def test_a_file_that_cannot_be_read_says_why(account, tmp_path):
    with pytest.raises(SandboxError, match="Scenarios: a-year-with-deposits, crash"):
        account.play("crsh")
    with pytest.raises(SandboxError, match="Is a directory"):
        account.play(tmp_path)
    (tmp_path / "wide.jsonl").write_text(buy(), encoding="utf-16")
    with pytest.raises(SandboxError, match="Save the file as UTF-8"):
        account.play(tmp_path / "wide.jsonl")
