"""The market pulse where the backend has none of its own: a short rule over three index funds."""

from collections.abc import Mapping
from decimal import Decimal

from schemas.errors import Failure
from schemas.market import MarketSession, Pulse, PulseAlerts, Quote
from schemas.times import UtcTime

INDEX_FUNDS = ("SPY", "QQQ", "IWM")

# Changes since the previous close, in percent, up or down.
TRENDING = Decimal("0.5")
WARNING = Decimal("1.5")
CRITICAL = Decimal(3)


def derive_pulse(quotes: Mapping[str, Quote], session: MarketSession, now: UtcTime, last: Pulse | None) -> Pulse:
    """`last` is the pulse that this rule gave before, if any. Raises `Failure` if no index fund's change is known."""
    changes = _known_changes(quotes)
    if not changes:
        raise Failure("backend_unavailable", f"None of {', '.join(INDEX_FUNDS)} has both a quote and a previous close.")
    mean = round(sum(changes.values(), Decimal(0)) / len(changes), 2)
    regime = _regime(mean)
    sources = " and ".join(sorted({str(quotes[symbol].source) for symbol in changes}))
    funds = {symbol: {"last": quotes[symbol].last, "change_pct": change} for symbol, change in changes.items()}
    return Pulse(
        headline=", ".join(f"{symbol} {change:+.2f}%" for symbol, change in changes.items()),
        summary=(
            f"Derived by a fixed rule from {sources} quotes; it is not analysis. {', '.join(changes)} changed by "
            f"{mean:+.2f}% on average since the previous close. The session is {session}."
        ),
        regime=regime,
        health_score=_health_score(mean),
        active_alerts=_alerts(changes, session),
        what_changed_since_last_report=_what_changed(last, regime, session),
        key_numbers={"session": session, "mean_change_pct": mean, **funds},
        generated_at=now,
    )


def _known_changes(quotes: Mapping[str, Quote]) -> dict[str, Decimal]:
    changes = {}
    for symbol in INDEX_FUNDS:
        quote = quotes.get(symbol)
        if quote is not None and quote.change_pct is not None:
            changes[symbol] = quote.change_pct
    return changes


def _regime(mean_change: Decimal) -> str:
    if mean_change >= TRENDING:
        return "risk_on"
    if mean_change <= -TRENDING:
        return "risk_off"
    return "neutral"


def _health_score(mean_change: Decimal) -> Decimal:
    """50 on a flat day, and 20 more or less for each percent, from 0 to 100."""
    score = 50 + 20 * mean_change
    return round(min(Decimal(100), max(Decimal(0), score)), 0)


def _alerts(changes: Mapping[str, Decimal], session: MarketSession) -> PulseAlerts:
    """One alert for each fund that has moved far, and one for information while the market is not open."""
    moves = [abs(change) for change in changes.values()]
    return PulseAlerts(
        critical=len([move for move in moves if move >= CRITICAL]),
        warning=len([move for move in moves if WARNING <= move < CRITICAL]),
        info=0 if session == "OPEN" else 1,
    )


def _what_changed(last: Pulse | None, regime: str, session: MarketSession) -> list[str]:
    if last is None:
        return []
    sentences = []
    if last.regime != regime:
        sentences.append(f"The regime went from {last.regime} to {regime}.")
    last_session = last.key_numbers["session"]
    if last_session != session:
        sentences.append(f"The session went from {last_session} to {session}.")
    return sentences
