"""What changed in a group, and its trades, from those of its members."""

import heapq
from itertools import islice

from msgspec.structs import replace

from schemas.groups import MemberAlert, MemberPendingTrade
from schemas.history import Changes, PastTrade, TradesPage
from schemas.rules.groups.parts import Parts
from schemas.rules.groups.snapshots import of_member
from schemas.rules.history.differences import MOVERS
from schemas.snapshot import Notice


def add_changes(parts: Parts[Changes], *, most_trades: int, most_rows: int) -> Changes:
    """`most_rows` limits each of the lists of positions and orders."""
    members = parts.found.items()
    trades = _newest_first({name: changes.trades for name, changes in members}, most_trades)
    trade_count = sum(len(changes.trades) + changes.omitted_trades for _, changes in members)
    positions = [replace(row, account=name) for name, changes in members for row in changes.positions]
    movers = [replace(row, account=name) for name, changes in members for row in changes.movers]
    added = [row for name, changes in members for row in of_member(MemberPendingTrade, name, changes.orders_added)]
    ended = [row for name, changes in members for row in of_member(MemberPendingTrade, name, changes.orders_ended)]

    warnings = parts.warnings(lambda changes: [each for each in changes.warnings if each.code != "omitted"])
    omitted_trades = trade_count - len(trades)
    if omitted_trades:
        warnings.append(Notice("omitted", f"{omitted_trades:,} older trades are left out. list_trades has them all."))
    if max(len(positions), len(added), len(ended)) >= most_rows:
        message = f"Each list of positions and orders has at most {most_rows}. Ask for one `account` at a time."
        warnings.append(Notice("omitted", message))
    return Changes(
        from_=min(changes.from_ for _, changes in members),
        to=min(changes.to for _, changes in members),
        equity_change=parts.total(lambda changes: changes.equity_change),
        cash_change=parts.total(lambda changes: changes.cash_change),
        net_deposits=parts.total(lambda changes: changes.net_deposits),
        trades=trades,
        positions=positions[:most_rows],
        movers=heapq.nlargest(MOVERS, movers, key=lambda mover: abs(mover.value_change)),
        orders_added=[*added[:most_rows]],
        orders_ended=[*ended[:most_rows]],
        alerts=[row for name, changes in members for row in of_member(MemberAlert, name, changes.alerts)],
        warnings=warnings,
        omitted_trades=omitted_trades,
    )


def add_trades(parts: Parts[TradesPage], offset: int, size: int) -> TradesPage:
    """Each member's page must begin at its newest trade, and be `offset + size` long if it has so many."""
    end = offset + size
    trades = _newest_first({name: page.trades for name, page in parts.found.items()}, end + 1)
    has_more = len(trades) > end or any(page.next_offset is not None for page in parts.found.values())
    return TradesPage(
        trades=trades[offset:end],
        realized_pl=parts.total(lambda page: page.realized_pl),
        next_offset=end if has_more else None,
        warnings=parts.warnings(lambda page: page.warnings),
    )


def _newest_first(by_name: dict[str, list[PastTrade]], most: int) -> list[PastTrade]:
    named = [[replace(trade, account=name) for trade in trades] for name, trades in by_name.items()]
    return list(islice(heapq.merge(*named, key=lambda trade: trade.executed_at, reverse=True), most))
