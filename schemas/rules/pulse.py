"""The market pulse where the backend has none of its own: a short rule over three index funds."""

from collections.abc import Mapping
from decimal import Decimal

from schemas.errors import Failure
from schemas.market import MarketSession, Pulse, PulseAlerts, Quote
from schemas.times import UtcTime

INDEX_FUNDS = ("SPY", "QQQ", "IWM")
TRENDING, WARNING, CRITICAL = Decimal("0.5"), Decimal("1.5"), Decimal(3)
"""Changes since the previous close, in percent."""


def derive_pulse(quotes: Mapping[str, Quote], session: MarketSession, now: UtcTime, last: Pulse | None) -> Pulse:
    changes = {s: change for s in INDEX_FUNDS if s in quotes and (change := quotes[s].change_pct) is not None}
    if not changes:
        raise Failure("backend_unavailable", f"There are no quotes for {', '.join(INDEX_FUNDS)}. Try again shortly.")
    mean = round(sum(changes.values(), Decimal(0)) / len(changes), 2)
    regime = "risk_on" if mean >= TRENDING else "risk_off" if mean <= -TRENDING else "neutral"
    sources = " and ".join(sorted({str(quotes[symbol].source) for symbol in changes}))
    compared = [("regime", last.regime, regime), ("session", last.key_numbers["session"], session)] if last else []
    return Pulse(
        headline=", ".join(f"{symbol} {change:+.2f}%" for symbol, change in changes.items()),
        summary=(
            f"Derived by a fixed rule from {sources} quotes; it is not analysis. {', '.join(changes)} changed by "
            f"{mean:+.2f}% on average since the previous close. The session is {session}."
        ),
        regime=regime,
        health_score=round(min(Decimal(100), max(Decimal(0), 50 + 20 * mean)), 0),
        active_alerts=PulseAlerts(
            critical=sum(abs(change) >= CRITICAL for change in changes.values()),
            warning=sum(WARNING <= abs(change) < CRITICAL for change in changes.values()),
            info=int(session != "OPEN"),
        ),
        what_changed_since_last_report=[
            f"The {name} went from {old} to {new}." for name, old, new in compared if old != new
        ],
        key_numbers={
            "session": session,
            "mean_change_pct": mean,
            **{symbol: {"last": quotes[symbol].last, "change_pct": change} for symbol, change in changes.items()},
        },
        generated_at=now,
    )
