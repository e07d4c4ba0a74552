"""A typing slip in a recording gets a warning with its line, and with what was probably meant."""

import json

import pytest

from foliocast.recordings import reading
from tests.harness.processes import ROOT

TERMS = {"symbol": "SPY", "side": "buy", "quantity": 1, "price": 100}
CALL = {"option_type": "call", "strike": 540, "expiration": "2026-06-18"}
POSITION = {"symbol": "KO", "quantity": 40, "avg_price": 60}


def trade(data=(), **fields):
    envelope = {"type": "trade.executed", "subject": "paper-001", "time": "2026-05-26T14:00:00Z"}
    return envelope | {"data": TERMS | dict(data)} | fields


def opening(**data):
    return trade(type="account.opened", subject="b") | {"data": {"balance": 1000, **data}}


@pytest.fixture
def warnings_about(tmp_path, caplog):
    def read(*events):
        (tmp_path / "day.jsonl").write_text("\n".join(map(json.dumps, events)))
        list(reading.read(tmp_path / "day.jsonl"))
        return "\n".join(caplog.messages)

    return read


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        (opening(positions=[POSITION]), "`stock_positions`"),
        (opening(options=[]), "`option_positions`"),
        (opening(startingBalance=5), "`starting_balance`"),
        (opening(stock_positions=[POSITION | {"curent_price": 62}]), "`current_price`"),
        (opening(stock_positions=[POSITION | {"expiry": "2026-06-18"}]), "`expiration`"),
        (opening() | {"stock_positions": [POSITION]}, "inside `data`"),
        (trade({"strike_price": 540, "expiry": "2026-06-18"}), "`strike`"),
        (trade({"strike_price": 540, "expiry": "2026-06-18"}), "`expiration`"),
        (trade({"type": "call"}), "`option_type`"),
        (trade({"tradeid": "t2"}), "`trade_id`"),
        (trade({"expire_at": "2026-05-26T15:00:00Z"}, type="trade.planned"), "`expires_at`"),
        (trade({"fee": 1}), "`data.fee`"),
        (trade({"Price": 101}), "`data.price` is given twice"),
        (trade({"symbol": "SPY260618C00540000"}), "option_type, strike and expiration"),
        (trade(idd="e2"), "`id`"),
        (trade(strike=540), "inside `data`"),
        (trade(type="trade.exectued"), "'trade.executed'"),
        (trade(type="trade.canceled"), "'trade.cancelled'"),
        (trade(subject="Paper-001"), "'paper-001'"),
        (trade(subject="paper-001 "), "'paper-001'"),
        (trade(subject="paper_01"), "'paper-001'"),
        (trade({"quantity": 2}, id="e1"), "Line 1"),
        (trade({"trade_id": "t1"}, id="e1", time="2026-05-26T15:00:00Z"), "Line 1"),
        (trade({"trade_id": "t1"}, id="e2", time="2026-05-26T15:00:00Z"), "Line 1"),
        (trade({"trade_id": "T1"}, type="trade.cancelled"), "'t1'"),
        (trade({"trade_id": "t-01"}, type="trade.cancelled"), "'t1'"),
        (trade({"asset_type": "Option"}), "taken for a stock"),
        (opening(stock_positions=[POSITION | {"asset_type": "option"}]), "taken for a stock"),
        (trade({"asset_type": "stock", **CALL}), "taken for an option"),
        *((trade(subject=name), "'paper-001'") for name in ("papre-001", "papr-001", "papper-001", "psper-001")),
        (trade(time="2025-05-26T14:00:00Z"), "365 days before that of line 1"),
    ],
)
def test_a_slip_is_reported_with_its_line_and_what_was_probably_meant(warnings_about, slip, meant):
    warnings = warnings_about(trade({"trade_id": "t1"}, id="e1"), slip)
    assert "day.jsonl, line 2: " in warnings
    assert meant in warnings


@pytest.mark.parametrize("second", ["trade.planned", "trade.executed"])
def test_one_trade_id_for_a_plan_and_for_a_trade_in_something_else_is_reported(warnings_about, second):
    plan = trade({"trade_id": "t1"}, type="trade.planned")
    assert "Line 1" in warnings_about(plan, trade({"trade_id": "t1", "symbol": "KO"}, type=second))


@pytest.mark.parametrize("ending", ["trade.cancelled", "trade.expired"])
@pytest.mark.parametrize("slip", ["plna-17", "plan-71", "plan-1", "plan-177", "plan-18", "plan17"])
def test_the_end_of_an_unknown_plan_that_is_near_an_open_one_is_reported(warnings_about, ending, slip):
    plan = trade({"trade_id": "plan-17"}, type="trade.planned")
    assert "Did you mean 'plan-17'?" in warnings_about(plan, trade({"trade_id": slip}, type=ending))


def test_the_end_of_a_known_plan_or_of_one_unlike_any_other_gets_no_warning(warnings_about):
    plans = [trade({"trade_id": name}, type="trade.planned") for name in ("t1", "t2")]
    cancels = [trade({"trade_id": name}, type="trade.cancelled") for name in ("older", "t1", "t1")]
    assert warnings_about(*plans, *cancels) == ""


def test_accounts_that_a_letter_or_a_number_tells_apart_get_no_warning(warnings_about):
    names = ["desk-a", "desk-b", "desk-ab", "desk", "paper-0012", "paper-0021"]
    assert warnings_about(*(trade(subject=name) for name in names)) == ""


@pytest.mark.parametrize("time", ["2025-05-26T14:00:00Z", "2026-05-26T10:00:00Z"])
def test_a_line_dated_before_its_account_s_opening_is_reported(warnings_about, time):
    warnings = warnings_about(opening(), trade(subject="b", time=time))
    assert "line 2: The time is before the account's opening on line 1" in warnings


@pytest.mark.parametrize(("key", "earlier"), [("price", "5"), ("subject", '"b"'), ("data", "{}")])
def test_a_key_given_twice_is_reported_and_the_last_counts(tmp_path, caplog, key, earlier):
    (tmp_path / "day.jsonl").write_text(json.dumps(trade()).replace(f'"{key}":', f'"{key}": {earlier}, "{key}":'))
    [(_, line)] = reading.read(tmp_path / "day.jsonl")
    assert f"line 1: `{key}` is given twice" in caplog.text
    assert (line.event.subject, line.event.data.price) == ("paper-001", 100)


def test_a_slip_that_breaks_its_line_is_reported_too(warnings_about, caplog):
    with pytest.raises(Exception, match="is missing"):
        warnings_about(trade({"quantity": None, "qty": 1}))
    assert "`quantity`" in caplog.text


def test_a_slip_on_every_line_does_not_flood_the_terminal(warnings_about):
    assert len(warnings_about(*50 * [trade({"fee": 1})]).splitlines()) == 10


@pytest.mark.parametrize(
    "harmless",
    [
        trade({"trade_id": "t1"}, id="e1", source="another announcer"),
        trade({"trade_id": "t1", "quantity": "1.0"}, id="e1", time="2026-05-26T14:00:00.004Z"),
        trade({"trade_id": "t1"}, id="e1", subject="paper-002"),
        trade(datacontenttype="application/json", comment="the second lot"),
        trade({"asset_type": "option", **CALL}),
        trade({"asset_type": "stock", "strike": None}),
        trade({"trade_id": "t0"}, type="trade.cancelled"),
        trade(time="2026-05-20T14:00:00Z"),
        opening() | {"subject": "piper-001"},
        trade({"anything": 1}, type="account.changed"),
        opening(stock_positions=[POSITION | {"market_value": 2400, "unrealized_pl": 0}]),
    ],
)
def test_what_is_no_slip_gets_no_warning(warnings_about, harmless):
    assert warnings_about(trade({"trade_id": "t1"}, id="e1"), harmless) == ""


def test_no_example_and_no_stored_recording_gets_a_warning(caplog):
    for path in [*ROOT.glob("examples/recordings/*.jsonl"), *ROOT.glob("tests/fixtures/*/recording.jsonl")]:
        list(reading.read(path))
    assert caplog.messages == []


def test_an_option_that_expired_a_year_before_its_trade_is_probably_mistyped(warnings_about):
    assert warnings_about(trade(CALL | {"expiration": "2026-05-22"})) == ""
    assert "expired on 2025-06-18" in warnings_about(trade(CALL | {"expiration": "2025-06-18"}))
