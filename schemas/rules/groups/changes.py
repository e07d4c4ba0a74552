"""What changed in a group, and its trades, from those of its members."""

import heapq
from collections.abc import Sequence, Sized
from itertools import islice

from msgspec.structs import replace

from schemas.groups import MemberAlert, MemberPendingTrade
from schemas.history import Changes, PastTrade, TradesPage
from schemas.rules.groups.member_answers import MemberAnswers
from schemas.rules.groups.snapshots import Row, of_member
from schemas.rules.history.differences import MOVERS
from schemas.snapshot import Notice


def add_changes(answers: MemberAnswers[Changes], *, most_trades: int, most_rows: int) -> Changes:
    """`most_rows` limits each of the lists of positions and orders."""
    members = answers.found.items()
    trades = _newest_first({name: changes.trades for name, changes in members}, most_trades)
    trade_count = sum(len(changes.trades) + changes.omitted_trades for _, changes in members)
    positions = [[replace(row, account=name) for row in changes.positions] for name, changes in members]
    movers = [replace(row, account=name) for name, changes in members for row in changes.movers]
    added = [of_member(MemberPendingTrade, name, changes.orders_added) for name, changes in members]
    ended = [of_member(MemberPendingTrade, name, changes.orders_ended) for name, changes in members]

    warnings = answers.warnings(lambda changes: [each for each in changes.warnings if each.code != "omitted"])
    omitted_trades = trade_count - len(trades)
    if omitted_trades:
        warnings.append(Notice("omitted", f"{omitted_trades:,} older trades are left out. list_trades has them all."))
    if any(_may_be_cut(lists, most_rows) for lists in (positions, added, ended)):
        message = f"Each list of positions and orders has at most {most_rows}. Ask for one `account` at a time."
        warnings.append(Notice("omitted", message))
    return Changes(
        from_=min(changes.from_ for _, changes in members),
        to=min(changes.to for _, changes in members),
        equity_change=answers.total(lambda changes: changes.equity_change),
        cash_change=answers.total(lambda changes: changes.cash_change),
        net_deposits=answers.total(lambda changes: changes.net_deposits),
        trades=trades,
        positions=_fair_share(positions, most_rows),
        movers=heapq.nlargest(MOVERS, movers, key=lambda mover: abs(mover.value_change)),
        orders_added=[*_fair_share(added, most_rows)],
        orders_ended=[*_fair_share(ended, most_rows)],
        alerts=[row for name, changes in members for row in of_member(MemberAlert, name, changes.alerts)],
        warnings=warnings,
        omitted_trades=omitted_trades,
    )


def add_trades(answers: MemberAnswers[TradesPage], offset: int, size: int) -> TradesPage:
    """Each member's page must begin at its newest trade, and be `offset + size` long if it has so many."""
    end = offset + size
    trades = _newest_first({name: page.trades for name, page in answers.found.items()}, end + 1)
    has_more = len(trades) > end or any(page.next_offset is not None for page in answers.found.values())
    return TradesPage(
        trades=trades[offset:end],
        realized_pl=answers.total(lambda page: page.realized_pl),
        next_offset=end if has_more else None,
        warnings=answers.warnings(lambda page: page.warnings),
    )


def _may_be_cut(lists: Sequence[Sized], most: int) -> bool:
    """A member's own list is cut at `most` too."""
    return sum(map(len, lists)) > most or max(map(len, lists)) == most


def _fair_share(lists: Sequence[Sequence[Row]], most: int) -> list[Row]:
    """Up to `most` rows, by member. A member with many does not crowd out one with few."""
    turns = sorted((turn, member) for member, rows in enumerate(lists) for turn in range(len(rows)))
    kept = sorted((member, turn) for turn, member in turns[:most])
    return [lists[member][turn] for member, turn in kept]


def _newest_first(by_name: dict[str, list[PastTrade]], most: int) -> list[PastTrade]:
    named = [[replace(trade, account=name) for trade in trades] for name, trades in by_name.items()]
    return list(islice(heapq.merge(*named, key=lambda trade: trade.executed_at, reverse=True), most))
