"""From a snapshot to an `Overview`."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import Literal, TypedDict

from msgspec.structs import replace

from portfolio import pending
from schemas.groups import AnySnapshot, GroupSnapshot, MemberTotals, account_of_row
from schemas.instruments import Instrument
from schemas.overview import Overview, PositionRow, Share, Underlying
from schemas.rules.assembly import total
from schemas.rules.holdings import CENT, cents
from schemas.snapshot import Greeks, OptionPosition, Position
from schemas.symbols import symbol_key

LARGEST_SHARES = 7
MOST_ORDER_LEGS = 200


class _Figures(TypedDict):
    market_value: Decimal | None
    weight_pct: Decimal | None
    day_pl: Decimal | None
    unrealized_pl: Decimal | None
    unrealized_pl_pct: Decimal | None


def overview_of(snapshot: AnySnapshot, name: str | None, *, age_ms: int, has_database: bool) -> Overview:
    summary = snapshot.summary
    freshness = snapshot.freshness
    underlyings = _underlyings(snapshot)
    orders = pending.by_order(pending.most_important(snapshot.pending_trades, MOST_ORDER_LEGS))
    return Overview(
        name=name or snapshot.account.account_id,
        mode=_mode(snapshot),
        has_database=has_database,
        as_of=snapshot.account.as_of,
        age_ms=age_ms,
        fresh_for_ms=(freshness.fresh_until - freshness.built_at) // timedelta(milliseconds=1),
        verified=freshness.verified,
        holdings_version=_holdings_version(snapshot),
        equity=summary.equity,
        day_pl=summary.day_pl,
        day_pl_pct=_gain_pct(summary.day_pl, summary.equity),
        total_pl=summary.total_pl,
        unrealized_pl=summary.unrealized_pl,
        cash=snapshot.account.balance,
        buying_power=snapshot.account.buying_power,
        warnings=summary.warnings,
        accounts=snapshot.accounts if isinstance(snapshot, GroupSnapshot) else [],
        underlyings=underlyings,
        allocation=_allocation(underlyings, snapshot.account.balance, summary.equity),
        orders=orders,
        omitted_orders=len(pending.by_order(snapshot.pending_trades)) - len(orders),
        recent_trades=list(snapshot.recent_trades),
    )


def _mode(snapshot: AnySnapshot) -> Literal["paper", "live", "mixed"]:
    members = snapshot.accounts if isinstance(snapshot, GroupSnapshot) else []
    modes = {member.mode for member in members if isinstance(member, MemberTotals)}
    return "mixed" if len(modes) > 1 else snapshot.account.mode


def _holdings_version(snapshot: AnySnapshot) -> str:
    facts = snapshot.account.balance, len(snapshot.positions), [trade.trade_id for trade in snapshot.recent_trades]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]


def _underlyings(snapshot: AnySnapshot) -> list[Underlying]:
    by_symbol: dict[str, list[Position]] = defaultdict(list)
    for position in snapshot.positions:
        by_symbol[symbol_key(position.symbol)].append(position)
    greeks = {symbol_key(symbol): figures for symbol, figures in snapshot.summary.greeks.items()}
    equity = snapshot.summary.equity
    today = snapshot.account.as_of.date()
    underlyings = []
    for key, positions in by_symbol.items():
        positions.sort(key=_stocks_then_by_expiration)
        underlying = Underlying(
            symbol=positions[0].symbol,
            price=_underlying_price(positions[0]),
            rows=[_row(position, equity, today) for position in positions],
            greeks=greeks.get(key),
            **_figures(positions, equity),
        )
        underlyings.append(underlying)
    return sorted(underlyings, key=_size, reverse=True)


def _underlying_price(position: Position) -> Decimal | None:
    if isinstance(position, OptionPosition):
        return position.underlying_price or None
    return position.current_price


def _stocks_then_by_expiration(position: Position) -> tuple[object, ...]:
    option = Instrument.of(position)
    terms = (option.expiration, option.option_type, option.strike) if option.is_option else ()
    return terms, account_of_row(position) or ""


def _size(underlying: Underlying) -> Decimal | float:
    """One of unknown value might be the largest."""
    return math.inf if underlying.market_value is None else abs(underlying.market_value)


def _row(position: Position, equity: Decimal | None, today: date) -> PositionRow:
    row = PositionRow(
        quantity=position.quantity,
        avg_price=position.avg_price,
        price=position.current_price,
        account=account_of_row(position),
        **_figures([position], equity),
    )
    if not isinstance(position, OptionPosition):
        return row
    return replace(
        row,
        option_type=position.option_type,
        strike=position.strike,
        expiration=position.expiration,
        days_left=(position.expiration - today).days,
        iv_pct=None if position.iv is None else cents(100 * position.iv),
        greeks=Greeks(delta=position.delta, gamma=position.gamma, theta=position.theta, vega=position.vega),
    )


def _figures(positions: Sequence[Position], equity: Decimal | None) -> _Figures:
    value = total(position.market_value for position in positions)
    unrealized = total(position.unrealized_pl for position in positions)
    cost = None if value is None or unrealized is None else abs(value - unrealized)
    return _Figures(
        market_value=value,
        weight_pct=_percent(value, equity),
        day_pl=total(position.day_pl for position in positions),
        unrealized_pl=unrealized,
        unrealized_pl_pct=_percent(unrealized, cost),
    )


def _allocation(underlyings: Sequence[Underlying], cash: Decimal | None, equity: Decimal | None) -> list[Share]:
    def share(kind: Literal["underlying", "others", "cash"], label: str, value: Decimal | None) -> Share:
        return Share(kind=kind, label=label, value=value, weight_pct=_percent(value, equity))

    named = underlyings if len(underlyings) <= LARGEST_SHARES + 1 else underlyings[:LARGEST_SHARES]
    shares = [share("underlying", each.symbol, each.market_value) for each in named]
    others = underlyings[len(named) :]
    if others:
        shares.append(share("others", f"{len(others):,} others", total(each.market_value for each in others)))
    return [*shares, share("cash", "Cash", cash)]


def _gain_pct(gain: Decimal | None, equity: Decimal | None) -> Decimal | None:
    """Of what the account would be worth without it."""
    return None if gain is None or equity is None else _percent(gain, equity - gain)


def _percent(part: Decimal | None, whole: Decimal | None) -> Decimal | None:
    """A share of nothing, or of a debt, has no meaning."""
    if part is None or whole is None or whole < CENT:
        return None
    return cents(100 * part / whole)
