from decimal import Decimal

import pytest

from schemas.errors import Failure
from schemas.market import PulseAlerts, Quote
from schemas.rules.pulse import INDEX_FUNDS, derive_pulse
from schemas.times import UtcTime


def pulse(*changes, session="OPEN", last=None):
    quotes = {
        symbol: Quote(symbol=symbol, last=Decimal(100), change_pct=Decimal(change), as_of=None, source="simulated")
        for symbol, change in zip(INDEX_FUNDS, changes, strict=False)
    }
    return derive_pulse(quotes, session, UtcTime.at(0), last)


@pytest.mark.parametrize(
    ("changes", "regime", "score"),
    [(("0.1", "0.2", "0"), "neutral", 52), (("0.5",), "risk_on", 60), (("-4", "-2", "-3"), "risk_off", 0)],
)
def test_the_rule(changes, regime, score):
    derived = pulse(*changes)
    assert derived.regime == regime
    assert derived.health_score == score


def test_alerts_and_what_changed():
    second = pulse("-3", "-1.5", "0", session="POST_MARKET", last=pulse("0"))
    assert second.active_alerts == PulseAlerts(critical=1, warning=1, info=1)
    assert second.what_changed_since_last_report == [
        "The regime went from neutral to risk_off.",
        "The session went from OPEN to POST_MARKET.",
    ]


def test_without_quotes_there_is_no_pulse_rather_than_a_calm_one():
    with pytest.raises(Failure, match="has both a quote and a previous close"):
        pulse()
