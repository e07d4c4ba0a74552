import json
import re
from decimal import Decimal

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from schemas import wire
from schemas.errors import Failure, printable
from schemas.names import Names, account_key, account_of
from schemas.snapshot import Greeks, Snapshot
from schemas.times import NewYorkTime, UtcTime
from tests.harness.samples import option, snapshot, stock, trade


def test_decimals_are_plain_json_numbers():
    amounts = [Decimal("1E+2"), Decimal("0.000412345"), Decimal("-0.00"), Decimal("12345678901234567.89")]
    assert wire.encode(amounts) == b"[100,0.000412345,0.00,12345678901234567.89]"


@pytest.mark.parametrize("text", ['"NaN"', '"Infinity"', "1e999", "1e99999999999999999999", "true", '"ten"'])
def test_what_cannot_be_added_up_is_refused(text):
    with pytest.raises(msgspec.DecodeError):
        wire.decode(f'{{"delta":{text},"gamma":0,"theta":0,"vega":0}}', Greeks)


def test_deep_nesting_is_a_decode_error():
    with pytest.raises(msgspec.DecodeError, match="nested"):
        wire.decode("[" * 100_000 + "]" * 100_000, list)


def test_times_have_numeric_offsets_and_are_cut_to_microseconds():
    text = "2026-01-16T17:19:49.123456999Z"
    assert wire.encode(UtcTime.parse(text)) == b'"2026-01-16T17:19:49.123456+00:00"'
    assert wire.encode(NewYorkTime.parse(text)) == b'"2026-01-16T12:19:49.123456-05:00"'


def test_a_time_without_an_offset_is_not_guessed():
    with pytest.raises(ValueError, match="no UTC offset"):
        UtcTime.parse("2026-01-16 17:19:49")


def test_a_snapshot_survives_the_wire():
    original = snapshot(stocks=[stock()], options=[option()], trades=[trade("t")])
    assert wire.decode(wire.encode(original), Snapshot) == original


def test_account_keys():
    assert Names("ns").trades("a.b *>é=") == "ns.trades.a=2Eb=20=2A=3E=C3=A9=3D"


@given(st.text(min_size=1))
def test_any_account_id_is_one_token_and_comes_back(account_id):
    assert re.fullmatch("[A-Za-z0-9_=-]+", account_key(account_id))
    assert account_of(Names("ns").trades(account_id)) == account_id


def test_an_error_has_retry_after_only_where_known_and_rounds_it_up():
    assert wire.encode(Failure("rejected", "No.").reply()) == b'{"error":{"code":"rejected","message":"No."}}'
    assert Failure("rate_limited", "Wait.", 2.1).reply().error.retry_after_s == 3


def test_foreign_text_cannot_move_a_cursor_or_start_a_line():
    assert printable("é\n\x1b[2J") == r"é\n\x1b[2J"


@given(
    sign=st.sampled_from("+-"),
    digits=st.just(0) | st.integers(0, 10**12),
    exponent=st.integers(-20, 12),
    frame=st.sampled_from(["X", "[X]", "[X,1]", '{"a":X}', '["1E+2,","-0]",X]']),
)
def test_any_decimal_is_written_plainly_wherever_it_stands(sign, digits, exponent, frame):
    number = f"{sign}{digits}E{exponent}"
    value = json.loads(frame.replace("X", number.removeprefix("+")), parse_float=Decimal)
    plain = format(Decimal(number if digits else number[1:]), "f")
    assert wire.encode(value).decode() == frame.replace("X", plain)
