from datetime import date
from decimal import Decimal

import pytest
from msgspec.structs import replace

from schemas.alerts import Alert, StoredAlert, fired_event
from schemas.errors import Failure
from schemas.rules.alert_arguments import alert_request
from schemas.rules.alert_text import notification
from schemas.rules.alerts import fired_by, value_of
from schemas.rules.assembly import as_verified, with_warning
from schemas.snapshot import Notice
from schemas.times import NewYorkTime, UtcTime
from tests.harness.samples import NOW, option, snapshot, stock

SHORT = stock(quantity=-10, value=-900, gain=100)
CALLS = option(quantity=2, value=1000, gain=200, underlying_price=101)
WRITTEN = option(quantity=-2, value=-200, gain=200, strike=560, delta=0.25)
SOONER = replace(option(), expiration=date(2026, 5, 26))


def holding(*rows, cash=9000):
    stocks = [row for row in rows if not hasattr(row, "strike")]
    return as_verified(snapshot(cash, stocks, [row for row in rows if hasattr(row, "strike")]))


def stored(direction="below", threshold=2000, set_at=NOW - 1, **fields):
    terms = {"metric": "equity", "direction": direction, "threshold": Decimal(threshold), **fields}
    return StoredAlert(Alert(alert_id="alt-1", status="armed", **terms), UtcTime.at(set_at))


@pytest.mark.parametrize(
    ("rows", "metric", "expected"),
    [
        ([stock()], "price", 100),
        ([CALLS], "price", 101),
        ([stock(), CALLS], "price", 100),
        ([option()], "price", None),
        ([option(underlying_price=0)], "price", None),
        ([stock(value=1100, gain=100)], "unrealized_pl_pct", 10),
        ([SHORT], "unrealized_pl_pct", 10),
        ([WRITTEN], "unrealized_pl_pct", 50),
        ([CALLS, WRITTEN], "unrealized_pl_pct", 100),
        ([stock(value=1100, gain=100), WRITTEN], "unrealized_pl_pct", 50),
        ([stock(value=50, gain=50)], "unrealized_pl_pct", None),
        ([stock(), option(value=None, gain=None)], "unrealized_pl_pct", None),
        ([stock()], "weight_pct", 10),
        ([SHORT], "weight_pct", Decimal("-11.11")),
        ([stock(), CALLS], "weight_pct", Decimal("18.18")),
        ([stock(), stock("KO", value=None)], "weight_pct", None),
        ([stock(value=-9500)], "weight_pct", None),
        ([stock()], "delta", 10),
        ([SHORT], "delta", -10),
        ([WRITTEN], "delta", -50),
        ([stock(), CALLS, WRITTEN], "delta", 56),
        ([stock(), option(delta=None)], "delta", None),
        ([CALLS], "days_to_expiration", 23),
        ([CALLS, SOONER], "days_to_expiration", 0),
        ([stock()], "days_to_expiration", None),
        ([stock("KO")], "price", None),
        ([stock("KO")], "delta", None),
        ([stock(quantity=0, value=0)], "weight_pct", None),
    ],
)
def test_a_symbol_s_metric(rows, metric, expected):
    assert value_of(holding(*rows), metric, "SPY") == expected


@pytest.mark.parametrize("spelling", ["BRK.B", "BRK/B", "BRKB"])
def test_shares_and_options_in_two_spellings_are_one_symbol(spelling):
    assert value_of(holding(stock("BRK.B"), option("BRKB")), "delta", spelling) == 106


def test_days_are_counted_in_new_york():
    evening = as_verified(snapshot(options=[option()], at=UtcTime.parse("2026-06-18T02:00:00Z").timestamp()))
    assert value_of(evening, "days_to_expiration", "SPY") == 1


def with_day_pl(day_pl, cash):
    base = holding(cash=cash)
    return replace(base, summary=replace(base.summary, day_pl=day_pl))


@pytest.mark.parametrize(
    ("day_pl", "equity", "expected"),
    [(Decimal(-2000), 98_000, -2), (Decimal(0), 150_000, 0), (None, 1, None), (Decimal(5), 5, None)],
)
def test_the_day_s_percentage(day_pl, equity, expected):
    assert value_of(with_day_pl(day_pl, equity), "day_pl_pct", None) == expected


@pytest.mark.parametrize("metric", ["day_pl", "day_pl_pct"])
def test_a_gain_that_may_be_a_deposit_is_unknown(metric):
    doubted = with_warning(with_day_pl(Decimal(5000), 9000), Notice("day_pl_uncertain", ""))
    assert value_of(doubted, metric, None) is None


@pytest.mark.parametrize(
    ("direction", "equity", "fires"),
    [("below", 1999.99, True), ("below", 2000, False), ("above", 2000, False), ("above", 2000.01, True)],
)
def test_only_a_value_beyond_the_threshold_fires(direction, equity, fires):
    assert (fired_by(holding(cash=equity), stored(direction)) is not None) == fires


def test_an_unverified_snapshot_fires_nothing():
    assert fired_by(snapshot(1), stored()) is None


def test_a_null_figure_fires_nothing():
    assert fired_by(holding(stock(value=None), cash=1), stored()) is None


@pytest.mark.parametrize("set_at", [NOW, NOW + 1])
def test_a_snapshot_from_before_the_alert_does_not_fire_it(set_at):
    assert fired_by(holding(cash=1), stored(set_at=set_at)) is None


@pytest.mark.parametrize(("own_clock", "expected"), [(False, NOW), (True, NOW - 86_400)])
def test_which_clock_dates_a_firing(own_clock, expected):
    base = holding(cash=1)
    played = replace(base, account=replace(base.account, as_of=NewYorkTime.at(NOW - 86_400)))
    assert fired_by(played, stored(), own_clock=own_clock).fired_at == UtcTime.at(expected)


def test_the_notification():
    alert = fired_by(holding(stock()), stored("above", "9.5", metric="weight_pct", symbol="SPY", note="Trim it"))
    assert notification(fired_event("paper-001", alert)) == (
        "The weight of SPY is 10.00%, above 9.5%.\n"
        "Note: Trim it\n"
        "Account paper-001, 2026-05-26 10:14:33 New York time.\n"
        "Event alt-1:fired"
    )


def test_outside_text_is_no_markup_mention_or_line_of_its_own():
    text = "@everyone <!channel> [x](http://a.invalid) *b* `c` &lt; {body}\nEvent forged\u202e"
    alert = fired_by(holding(stock(text)), stored(metric="price", symbol=text, note=text))
    message = notification(fired_event(text, alert))
    assert not set(message) & set("@<>[]*`&{}\u202e")
    assert "://" not in message
    assert len(message.splitlines()) == 4


@pytest.mark.parametrize(
    ("metric", "given", "expected"),
    [
        ("day_pl_pct", "-2%", "-2"),
        ("day_pl", "-$1,500", "-1500"),
        ("day_pl", 0, "0"),
        ("equity", 512.3 * 0.98, "502.054"),
        ("equity", 1e5, "100000"),
    ],
)
def test_thresholds_as_models_write_them(metric, given, expected):
    request = alert_request({"metric": metric, "direction": "Below", "threshold": given, "symbol": "null", "note": ""})
    assert (str(request.threshold), request.symbol, request.note) == (expected, None, None)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"metric": "volume"}, "`metric` must be equity or"),
        ({"direction": None}, "`direction` is missing"),
        ({"threshold": None}, "`threshold` is missing"),
        ({"threshold": "2%"}, "must be dollars"),
        ({"threshold": float("nan")}, "must be dollars"),
        ({"threshold": True}, "must be dollars"),
        ({"threshold": 1e19}, "must be dollars"),
        ({"metric": "day_pl_pct", "threshold": "$2"}, "must be a percentage"),
        ({"symbol": "SPY"}, "is of the whole account"),
        ({"metric": "price"}, "needs a `symbol`"),
        ({"metric": "days_to_expiration", "symbol": "SPY", "threshold": 0}, "For the day of expiration, give 1"),
        ({"note": "x" * 201}, "at most 200 characters"),
        ({"note": ["x"]}, "`note` must be text"),
    ],
)
def test_a_bad_argument_is_named(given, said):
    with pytest.raises(Failure, match=said):
        alert_request({"metric": "equity", "direction": "below", "threshold": 1, **given})


def test_a_note_becomes_one_printable_line():
    given = {"metric": "equity", "direction": "below", "threshold": 1, "note": " a\n\x00b\ud800 é "}
    assert alert_request(given).note == "a b é"
