"""A group's snapshot, from those of its members."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from typing import TypeVar

import msgspec
from msgspec.structs import asdict, replace

from schemas.groups import (
    CombinedPosition,
    GroupAccount,
    GroupSnapshot,
    MemberOption,
    MemberPendingTrade,
    MemberStock,
    MemberTotals,
    MemberTrade,
    MissingMember,
)
from schemas.instruments import Instrument, key_of
from schemas.rules.assembly import total
from schemas.rules.groups.greeks import Exposure, add_greeks, has_unread_row
from schemas.rules.groups.member_answers import MemberAnswers
from schemas.rules.holdings import tidy
from schemas.rules.verifying import UNVERIFIED
from schemas.snapshot import RECENT_TRADES, Freshness, Notice, Snapshot, Summary

Row = TypeVar("Row")
MemberPosition = MemberStock | MemberOption


def combine(name: str, answers: MemberAnswers[Snapshot], ids: Mapping[str, str | None]) -> GroupSnapshot:
    """`ids` has every member, in the group's order, with its account's id if that is known."""
    snapshots = answers.found.values()
    stocks = _rows(MemberStock, answers, lambda snapshot: snapshot.stock_positions)
    options = _rows(MemberOption, answers, lambda snapshot: snapshot.option_positions)
    exposures = [Exposure(snapshot.summary.greeks, snapshot.stock_positions) for snapshot in snapshots]
    return GroupSnapshot(
        account=GroupAccount(
            account_id=name,
            balance=answers.total(lambda snapshot: snapshot.account.balance),
            starting_balance=answers.total(lambda snapshot: snapshot.account.starting_balance),
            buying_power=answers.total(lambda snapshot: snapshot.account.buying_power),
            as_of=min(snapshot.account.as_of for snapshot in snapshots),
            mode="live" if "live" in answers.modes.values() else "paper",
        ),
        summary=Summary(
            equity=answers.total(lambda snapshot: snapshot.summary.equity),
            market_value=answers.total(lambda snapshot: snapshot.summary.market_value),
            unrealized_pl=answers.total(lambda snapshot: snapshot.summary.unrealized_pl),
            total_pl=answers.total(lambda snapshot: snapshot.summary.total_pl),
            day_pl=answers.total(lambda snapshot: snapshot.summary.day_pl),
            greeks=add_greeks(exposures, is_whole=not answers.failures),
            warnings=answers.warnings(_warnings_of),
        ),
        freshness=_freshness([snapshot.freshness for snapshot in snapshots]),
        accounts=[_member(member, account_id, answers) for member, account_id in ids.items()],
        combined_positions=_combined([*stocks, *options], is_whole=not answers.failures and not has_unread_row(stocks)),
        stock_positions=stocks,
        option_positions=options,
        pending_trades=_rows(MemberPendingTrade, answers, lambda snapshot: snapshot.pending_trades),
        recent_trades=_recent_trades(answers),
    )


def of_member(kind: Callable[..., Row], name: str, rows: Iterable[msgspec.Struct]) -> list[Row]:
    """The rows as those of a subclass that adds `account`."""
    return [kind(**asdict(row), account=name) for row in rows]


def _rows(
    kind: Callable[..., Row], answers: MemberAnswers[Snapshot], rows_of: Callable[[Snapshot], Iterable[msgspec.Struct]]
) -> list[Row]:
    return [row for name, snapshot in answers.found.items() for row in of_member(kind, name, rows_of(snapshot))]


def _warnings_of(snapshot: Snapshot) -> list[Notice]:
    """The group's `verified` does not say which member is not."""
    return snapshot.summary.warnings if snapshot.freshness.verified else [*snapshot.summary.warnings, UNVERIFIED]


def _freshness(members: Sequence[Freshness]) -> Freshness:
    """That of the oldest member, and no better than any other's."""
    return replace(
        min(members, key=lambda freshness: freshness.built_at),
        fresh_until=min(freshness.fresh_until for freshness in members),
        verified=all(freshness.verified for freshness in members),
    )


def _member(name: str, account_id: str | None, answers: MemberAnswers[Snapshot]) -> MemberTotals | MissingMember:
    if name in answers.failures:
        return MissingMember(name=name, account_id=account_id, error=answers.failures[name].reply().error)
    snapshot = answers.found[name]
    return MemberTotals(
        name=name,
        account_id=snapshot.account.account_id,
        mode=snapshot.account.mode,
        balance=snapshot.account.balance,
        equity=snapshot.summary.equity,
        day_pl=snapshot.summary.day_pl,
    )


def _recent_trades(answers: MemberAnswers[Snapshot]) -> list[MemberTrade]:
    """Merging keeps each account's own order, which its times may not show after a clock was set back."""
    lists = [of_member(MemberTrade, name, snapshot.recent_trades) for name, snapshot in answers.found.items()]
    newest_first = heapq.merge(*lists, key=lambda trade: trade.executed_at, reverse=True)
    return list(islice(newest_first, RECENT_TRADES))


def _combined(positions: Sequence[MemberPosition], *, is_whole: bool) -> list[CombinedPosition]:
    by_instrument: dict[Instrument, list[MemberPosition]] = defaultdict(list)
    for position in positions:
        by_instrument[key_of(position)].append(position)
    combined = []
    for rows in by_instrument.values():
        names = list(dict.fromkeys(row.account for row in rows))
        if len(names) < 2:
            continue
        summed = CombinedPosition(
            **Instrument.of(rows[0]).fields(),
            quantity=total(row.quantity for row in rows),
            avg_price=_average_price(rows),
            market_value=total(row.market_value for row in rows),
            unrealized_pl=total(row.unrealized_pl for row in rows),
            day_pl=total(row.day_pl for row in rows),
            accounts=names,
        )
        if not is_whole:  # what is missing may hold more of it
            summed = replace(summed, quantity=None, avg_price=None, market_value=None, unrealized_pl=None, day_pl=None)
        combined.append(summed)
    return combined


def _average_price(rows: Sequence[MemberPosition]) -> Decimal | None:
    quantities = []
    cost = Decimal(0)
    for row in rows:
        if row.quantity is None or row.avg_price is None:
            return None
        quantities.append(row.quantity)
        cost += row.quantity * row.avg_price
    if not any(quantities) or min(quantities) < 0 < max(quantities):
        return None
    return tidy(round(cost / sum(quantities), 6))
