import json
from datetime import date, timedelta
from decimal import Decimal

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import foliocast_client
from foliocast_client import Event, Snapshot, _changes, _freshness, _names, _positions, structs
from schemas import names, symbols, times
from schemas import snapshot as server_snapshot
from tests.harness.processes import ROOT

FORMATS = sorted(path.parent for path in (ROOT / "tests" / "fixtures").glob("format-*/snapshot.json"))
SNAPSHOT = (FORMATS[0] / "snapshot.json").read_text()
EVENT = (FORMATS[0] / "event.json").read_text()


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_each_stored_format_decodes(folder):
    for kind, path in (Snapshot, folder / "snapshot.json"), (Event, folder / "event.json"):
        if path.exists():
            assert isinstance(kind.from_json(path.read_bytes()), kind)


def test_the_first_release_s_snapshot_and_event_have_their_values():
    snapshot = Snapshot.from_json(SNAPSHOT)
    assert snapshot.account.balance == Decimal("80344.02")
    assert snapshot.account.as_of.utcoffset() == timedelta(hours=-5)
    assert snapshot.summary.greeks["SPY"].delta == Decimal("-26.84")
    assert snapshot.option_positions[0].expiration == date(2036, 6, 20)
    assert snapshot.pending_trades[0].stage is None
    assert Event.from_json(EVENT).data.strike == Decimal("502.5")


def test_an_amount_keeps_more_digits_than_a_float_has():
    snapshot = Snapshot.from_json(SNAPSHOT.replace("80344.02", "12345678901234567890.10"))
    assert str(snapshot.account.balance) == "12345678901234567890.10"


def test_unknown_fields_are_ignored_at_every_level():
    assert Snapshot.from_json(
        json.dumps(json.loads(SNAPSHOT, object_hook=lambda part: part if "SPY" in part else {**part, "new": [{}]}))
    ) == Snapshot.from_json(SNAPSHOT)


def test_words_that_a_later_foliocast_may_add_decode():
    later = SNAPSHOT.replace('"paper"', '"demo"').replace('"put"', '"binary"').replace('"sell"', '"lend"')
    snapshot = Snapshot.from_json(later)
    assert snapshot.account.mode == "demo"
    assert snapshot.option_positions[0].option_type == "binary"
    assert snapshot.recent_trades[0].side == "lend"
    assert Event.from_json(EVENT.replace('"side"', '"order_type":"peg","side"')).data.order_type == "peg"


def test_a_snapshot_cannot_be_changed():
    snapshot = Snapshot.from_json(SNAPSHOT)
    assert all(getattr(structs, name).__struct_config__.frozen for name in structs.__all__)
    assert not any(isinstance(part, list) for part in msgspec.structs.astuple(snapshot))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SNAPSHOT.replace("15:28:10-05:00", "15:28:10"), r"timezone.*account\.as_of"),
        (SNAPSHOT.replace('"balance":80344.02,', ""), "balance"),
        (b"", "truncated"),
        (b'{"x":' + b"[" * 100_000, "nested|truncated"),
        (SNAPSHOT.encode().replace(b"paper-001", b"\xff"), "UTF-8"),
    ],
    ids=["naive time", "missing field", "empty", "deep", "not UTF-8"],
)
def test_what_is_no_snapshot_is_a_value_error_with_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        Snapshot.from_json(text)


def test_every_export_exists_and_no_other_name_does():
    assert all(getattr(foliocast_client, name).__name__ == name for name in foliocast_client.__all__)
    assert not hasattr(foliocast_client, "Connection")


@given(st.text(st.characters(codec="utf-8"), min_size=1, max_size=40))
def test_the_client_names_an_account_s_subjects_as_foliocast_does(account_id):
    ours = _names.Names("ns", None)
    assert ours.trades(account_id) == names.Names("ns").trades(account_id)
    assert ours.refresh(account_id) == names.Names("ns").refresh(account_id)


@given(st.text("$^./- XaB", max_size=6))
def test_the_client_compares_symbols_as_foliocast_does(symbol):
    assert _positions.symbol_key(symbol) == symbols.symbol_key(symbol)


def test_the_client_s_constants_are_foliocast_s():
    assert _changes.RECENT_TRADES == server_snapshot.RECENT_TRADES
    assert _names.MAX_ID_LENGTH == server_snapshot.MAX_ID_LENGTH
    assert _freshness.CLOCK_SKEW.total_seconds() == times.CLOCK_SKEW
