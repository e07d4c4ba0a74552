"""From the replies of the five calls to a snapshot with its totals."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from schemas.events import EventMark
from schemas.instruments import SHARES_PER_CONTRACT, Instrument
from schemas.rules.freshness import fresh_until
from schemas.rules.transfers import DayMovements, net_transfers
from schemas.snapshot import (
    RECENT_TRADES,
    Account,
    Freshness,
    Greeks,
    Notice,
    OptionPosition,
    PendingTrade,
    Position,
    Snapshot,
    StockPosition,
    Summary,
    Trade,
)
from schemas.symbols import symbol_key
from schemas.times import UtcTime


class FillProgress(NamedTuple):
    """How much of a broker's order was filled when its pending trade was read."""

    order: str
    filled: Decimal


@dataclass(frozen=True, kw_only=True, slots=True)
class AccountReplies:
    """What the four calls other than the history say."""

    account: Account
    stocks: list[StockPosition]
    options: list[OptionPosition]
    pending: list[PendingTrade]
    day_pl: Decimal | None = None
    """The day's gain, and with it any transfers that are among the history's `movements`."""
    cash_change: Decimal | None = None
    """The cash less that at the start of the day, which the history's `movements` must explain."""
    no_greeks_cause: str = ""
    """A sentence that is added to the warning of missing greeks."""
    warnings: Sequence[Notice] = ()
    progress: Mapping[str, FillProgress] = field(default_factory=dict)
    """By pending trade, where executions have ids of their own."""
    unsummable: Collection[str] = ()
    """Underlyings whose greeks cannot be totalled. The adapter has warned of each."""
    is_of_one_moment: bool = False
    """Whether it all came in one piece and there are no trades, so that there is nothing to verify."""


@dataclass(frozen=True, slots=True)
class RecentTrades:
    """What the history call says."""

    trades: list[Trade]
    warnings: Sequence[Notice] = ()
    filled: Mapping[str, Decimal] = field(default_factory=dict)
    """How much of each `FillProgress.order` the history shows as filled."""
    newest_first: bool = False
    """Whether the order of `trades` is to be kept. Their times can be out of order after a clock was set back."""
    movements: DayMovements | None = field(default_factory=DayMovements)
    """Empty if the backend's `day_pl` already leaves transfers out, and None if they cannot be known."""


def assemble(
    holdings: AccountReplies,
    history: RecentTrades,
    *,
    began: UtcTime,
    ttl: float,
    event: EventMark | None,
    origin: str | None = None,
) -> Snapshot:
    """The snapshot, not yet verified unless it needs no proof. `event` is the account's last one at `began`."""
    pending = list(_still_pending(holdings, history))
    return Snapshot(
        account=holdings.account,
        summary=_summarize(holdings, history),
        freshness=Freshness(
            built_at=began,
            fresh_until=fresh_until(began, ttl, pending),
            event_seq=event.seq if event else 0,
            event_time=event.time if event else None,
            verified=holdings.is_of_one_moment,
            origin=origin,
        ),
        stock_positions=holdings.stocks,
        option_positions=holdings.options,
        pending_trades=pending,
        recent_trades=_newest_first(history)[:RECENT_TRADES],
    )


def _newest_first(history: RecentTrades) -> list[Trade]:
    if history.newest_first and len(history.trades) <= RECENT_TRADES:  # so that a wrong claim loses no trade
        return history.trades
    return sorted(history.trades, key=lambda trade: trade.executed_at, reverse=True)


def _still_pending(holdings: AccountReplies, history: RecentTrades) -> Iterator[PendingTrade]:
    """What was executed between the two calls is no longer pending."""
    executed = {trade.trade_id for trade in history.trades}
    for trade in holdings.pending:
        progress = holdings.progress.get(trade.trade_id)
        if progress is None:
            # The whole trade executes at once, and keeps its id in the history.
            if trade.trade_id not in executed:
                yield trade
            continue
        filled_since = history.filled.get(progress.order, progress.filled) - progress.filled
        if trade.quantity is None or filled_since <= 0:
            yield trade
        elif filled_since < trade.quantity:
            yield replace(trade, quantity=trade.quantity - filled_since)


def as_verified(snapshot: Snapshot) -> Snapshot:
    return replace(snapshot, freshness=replace(snapshot.freshness, verified=True))


def with_warning(snapshot: Snapshot, warning: Notice) -> Snapshot:
    return replace(snapshot, summary=replace(snapshot.summary, warnings=[*snapshot.summary.warnings, warning]))


def total(amounts: Iterable[Decimal | None]) -> Decimal | None:
    """The sum, which is unknown if any part is."""
    result = Decimal(0)
    for amount in amounts:
        if amount is None:
            return None
        result += amount
    return result


def _summarize(holdings: AccountReplies, history: RecentTrades) -> Summary:
    account = holdings.account
    positions: list[Position] = [*holdings.stocks, *holdings.options]
    market_value = total(position.market_value for position in positions)
    equity = total([account.balance, market_value])
    warnings = [*holdings.warnings, *history.warnings]
    unpriced = [position for position in positions if position.market_value is None]
    if unpriced:
        warnings.append(Notice("unpriced", f"No price for {_listed(unpriced)}, so the totals that need it are null."))
    without_greeks = [p for p in holdings.options if None in (p.delta, p.gamma, p.theta, p.vega)]
    if without_greeks:
        message = f"No greeks for {_listed(without_greeks)}, so the underlying's totals are null."
        warnings.append(Notice("no_greeks", f"{message} {holdings.no_greeks_cause}".rstrip()))
    return Summary(
        equity=equity,
        market_value=market_value,
        unrealized_pl=total(position.unrealized_pl for position in positions),
        total_pl=None if equity is None or account.starting_balance is None else equity - account.starting_balance,
        day_pl=_day_pl(holdings, history),
        greeks=greek_totals(holdings.stocks, holdings.options, holdings.unsummable),
        warnings=warnings,
    )


def _day_pl(holdings: AccountReplies, history: RecentTrades) -> Decimal | None:
    if holdings.day_pl is None or history.movements is None:
        return None
    transferred = net_transfers(history.movements, holdings.cash_change)
    return None if transferred is None else holdings.day_pl - transferred


def greek_totals(
    stocks: Iterable[StockPosition], options: Sequence[OptionPosition], unsummable: Collection[str]
) -> dict[str, Greeks]:
    """Each underlying's totals, under the spelling of its shares if any are held, or else of its first option."""
    if not options and not unsummable:
        return {}
    spellings: dict[str, str] = {}
    shares = defaultdict(list)
    for stock in stocks:
        spellings.setdefault(symbol_key(stock.symbol), stock.symbol)
        shares[symbol_key(stock.symbol)].append(stock.quantity)
    contracts = defaultdict(list)
    for option in options:
        spellings.setdefault(symbol_key(option.symbol), option.symbol)
        contracts[symbol_key(option.symbol)].append(option)

    totals = {}
    for key, rows in contracts.items():
        totals[spellings[key]] = Greeks(
            delta=total([*(_exposure(row, row.delta) for row in rows), *shares[key]]),
            gamma=total(_exposure(row, row.gamma) for row in rows),
            theta=total(_exposure(row, row.theta) for row in rows),
            vega=total(_exposure(row, row.vega) for row in rows),
        )
    for symbol in sorted(unsummable):
        spelling = spellings.setdefault(symbol_key(symbol), symbol)
        totals[spelling] = Greeks(delta=None, gamma=None, theta=None, vega=None)
    return totals


def _exposure(position: OptionPosition, greek: Decimal | None) -> Decimal | None:
    if greek is None or position.quantity is None:
        return None
    return (greek * position.quantity * SHARES_PER_CONTRACT).normalize()


def _listed(positions: Sequence[Position], most: int = 5) -> str:
    names = ", ".join(str(Instrument.of(position)) for position in positions[:most])
    return names if len(positions) <= most else f"{names} and {len(positions) - most} more"
