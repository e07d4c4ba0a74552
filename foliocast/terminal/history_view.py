"""The history's answers, for a terminal."""

from decimal import Decimal

import msgspec
from rich.console import Console, Group, RenderableType
from rich.text import Text

from foliocast.terminal import curve, tables
from foliocast.terminal.tables import Cell, gain, money
from schemas.errors import printable
from schemas.groups import AnySnapshot
from schemas.history import MemberPerformance, Performance, TradesPage


def print_performance(performance: Performance, present: AnySnapshot) -> None:
    console = Console()
    period = f"{performance.from_:%Y-%m-%d %H:%M} to {performance.to:%Y-%m-%d %H:%M}, New York time"
    returns: dict[str, Cell] = {"Return": _percent(performance.return_pct)}
    if performance.benchmark:
        returns[printable(performance.benchmark.symbol)] = _percent(performance.benchmark.return_pct)
    drawdown = performance.max_drawdown_pct
    returns["Drawdown"] = "?" if drawdown is None else f"{drawdown:,.2f}%"
    amounts: dict[str, Cell] = {
        "Start": money(performance.start_equity),
        "End": money(performance.end_equity),
        "Net deposits": money(performance.net_deposits),
        "P&L": gain(performance.pl),
        "Realized": gain(performance.realized_pl),
    }
    parts: list[RenderableType] = [tables.heading(present, Text(period, "dim")), _row(returns), "", _row(amounts)]
    if performance.accounts:
        parts += ["", _members(performance.accounts)]
    if len(performance.points) > 1:
        drawn = curve.lines(performance.points, console.width, ascii_only=console.options.ascii_only)
        parts += ["", Text("\n".join(drawn), no_wrap=True)]
    console.print(Group(*parts, *tables.warnings(performance.warnings)))


def print_trades(page: TradesPage) -> None:
    rows: list[list[Cell]] = [
        [
            f"{trade.executed_at:%Y-%m-%d %H:%M}",
            tables.instrument_name(trade),
            trade.side,
            tables.number(trade.quantity),
            tables.price(trade.price),
            "" if trade.realized_pl is msgspec.UNSET else gain(trade.realized_pl),
        ]
        for trade in page.trades
    ]
    parts: list[RenderableType] = [Text("No trades.", "dim")]
    if rows:
        parts = [
            tables.table_of(page.trades, ["New York time", "Trade", "Side", "Qty", "Price", "Realized"], rows, left=3),
            "",
        ]
        if page.next_offset is not None:
            parts.append(Text(f"These are the latest {len(rows)}. --csv and --json print them all.", "dim"))
        parts.append(Text.assemble("Realized in all: ", gain(page.realized_pl)))
    Console().print(Group(*parts, *tables.warnings(page.warnings)))


def _members(members: list[MemberPerformance]) -> RenderableType:
    rows: list[list[Cell]] = [
        [
            printable(each.name),
            f"{each.from_:%Y-%m-%d}",
            money(each.end_equity),
            money(each.net_deposits),
            gain(each.pl),
            _percent(each.return_pct),
        ]
        for each in members
    ]
    return tables.table(["Account", "From", "End", "Net deposits", "P&L", "Return"], rows, left=2)


def _row(cells: dict[str, Cell]) -> RenderableType:
    return tables.table(list(cells), [list(cells.values())], left=0)


def _percent(value: Decimal | None) -> Text:
    text = gain(value)
    return text if value is None else Text(f"{text.plain}%", text.style)
