"""An `Overview` in a few sentences, for a client that cannot show the page."""

from decimal import Decimal

from schemas.overview import Overview
from schemas.rules.gate.wording import dollars

_MODES = {"paper": "paper", "live": "live", "mixed": "paper and live"}


def summary_of(overview: Overview) -> str:
    sentences = [
        f"{overview.name} ({_MODES[overview.mode]}): equity {_amount(overview.equity)}, cash {_amount(overview.cash)}.",
        f"Profit today {_gain(overview.day_pl)}, in total {_gain(overview.total_pl)}.",
        _holdings(overview),
    ]
    orders = len(overview.orders) + overview.omitted_orders
    if orders:
        waiting = sum(legs[0].stage == "awaiting_approval" for legs in overview.orders)
        of_them = f", {waiting} of them waiting for approval" if waiting else ""
        sentences.append(f"Open orders: {orders:,}{of_them}.")
    if not overview.verified:
        sentences.append("A trade may have landed while these figures were read.")
    return " ".join(sentences)


def _holdings(overview: Overview) -> str:
    count = sum(len(underlying.rows) for underlying in overview.underlyings)
    if not count:
        return "No positions."
    shares = [
        f"{share.label} {_amount(share.value)}" + ("" if share.weight_pct is None else f" ({share.weight_pct:f}%)")
        for share in overview.allocation
        if share.kind != "cash"
    ]
    grouping = "" if count == len(overview.underlyings) else ", by underlying"
    return f"{count:,} position{'' if count == 1 else 's'}{grouping}: {', '.join(shares)}."


def _amount(amount: Decimal | None) -> str:
    if amount is None:
        return "unknown"
    return f"-{dollars(-amount)}" if amount < 0 else dollars(amount)


def _gain(amount: Decimal | None) -> str:
    return f"+{dollars(amount)}" if amount is not None and amount > 0 else _amount(amount)
