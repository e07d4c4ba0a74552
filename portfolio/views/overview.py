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
from portfolio.views.warnings import for_a_person
from schemas.groups import AnySnapshot, GroupSnapshot, MemberTotals, account_of_row
from schemas.instruments import Instrument
from schemas.overview import Overview, PositionRow, Share, Underlying
from schemas.rules.assembly import total
from schemas.rules.figures import day_pl_pct, percent, today_of, unrealized_pl_pct
from schemas.rules.holdings import cents
from schemas.snapshot import Greeks, OptionPosition, PendingTrade, Position
from schemas.symbols import symbol_key

LARGEST_SHARES = 7
MOST_ORDER_LEGS = 200
DATED_AFTER = timedelta(minutes=15)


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
        dated=snapshot.account.as_of if snapshot.account.as_of < freshness.built_at - DATED_AFTER else None,
        age_ms=age_ms,
        fresh_for_ms=(freshness.fresh_until - freshness.built_at) // timedelta(milliseconds=1),
        verified=freshness.verified,
        holdings_version=_holdings_version(snapshot),
        equity=summary.equity,
        day_pl=summary.day_pl,
        day_pl_pct=day_pl_pct(snapshot),
        total_pl=summary.total_pl,
        unrealized_pl=summary.unrealized_pl,
        cash=snapshot.account.balance,
        buying_power=snapshot.account.buying_power,
        warnings=for_a_person(summary.warnings),
        accounts=snapshot.accounts if isinstance(snapshot, GroupSnapshot) else [],
        underlyings=underlyings,
        allocation=_allocation(underlyings, snapshot.account.balance, summary.equity),
        orders=orders,
        short_sales=_short_sales(snapshot, [leg for legs in orders for leg in legs]) if orders else [],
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
    today = today_of(snapshot)
    underlyings = []
    for key, positions in by_symbol.items():
        positions.sort(key=_stocks_then_by_expiration)
        underlying = Underlying(
            symbol=positions[0].symbol,
            quantity=total(row.quantity for row in positions if not isinstance(row, OptionPosition)),
            price=_underlying_price(positions[0]),
            rows=[_row(position, equity, today) for position in positions],
            greeks=greeks.get(key),
            **_figures(positions, equity),
        )
        underlyings.append(underlying)
    underlyings.sort(key=_size, reverse=True)
    if isinstance(snapshot, GroupSnapshot) and not snapshot.is_whole:
        return [_without_sums(underlying) for underlying in underlyings]
    return underlyings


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
    # Long and short costs cancel, and a percentage of what is left can be above that of every row.
    is_long_and_short = len({(position.quantity or 0) < 0 for position in positions}) > 1
    return _Figures(
        market_value=value,
        weight_pct=percent(value, equity),
        day_pl=total(position.day_pl for position in positions),
        unrealized_pl=total(position.unrealized_pl for position in positions),
        unrealized_pl_pct=None if is_long_and_short else unrealized_pl_pct(positions),
    )


def _without_sums(underlying: Underlying) -> Underlying:
    """An account that is missing may hold it too."""
    greeks = underlying.greeks and Greeks(delta=None, gamma=None, theta=None, vega=None)
    return replace(underlying, quantity=None, greeks=greeks, **dict.fromkeys(_Figures.__annotations__))


def _short_sales(snapshot: AnySnapshot, legs: Sequence[PendingTrade]) -> list[tuple[str | None, str]]:
    long = [row for row in snapshot.positions if row.quantity is None or row.quantity > 0]
    bought = [leg for leg in snapshot.pending_trades if leg.side == "buy"]
    owned = {_holding(row) for row in long} | {_holding(leg) for leg in bought}
    return [(account_of_row(leg), leg.trade_id) for leg in legs if leg.side == "sell" and _holding(leg) not in owned]


def _holding(row: Position | PendingTrade) -> tuple[object, ...]:
    held = Instrument.of(row)
    return account_of_row(row), symbol_key(row.symbol), held.option_type, held.strike, held.expiration


def _allocation(underlyings: Sequence[Underlying], cash: Decimal | None, equity: Decimal | None) -> list[Share]:
    def share(kind: Literal["underlying", "others", "cash"], label: str, value: Decimal | None) -> Share:
        return Share(kind=kind, label=label, value=value, weight_pct=percent(value, equity))

    # A single one beyond the limit is named too, since "1 others" would take the same room.
    named = underlyings if len(underlyings) <= LARGEST_SHARES + 1 else underlyings[:LARGEST_SHARES]
    shares = [share("underlying", each.symbol, each.market_value) for each in named]
    others = underlyings[len(named) :]
    if others:
        shares.append(share("others", f"{len(others):,} others", total(each.market_value for each in others)))
    return [*shares, share("cash", "Cash", cash)]
