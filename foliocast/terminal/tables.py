"""A snapshot as tables for a terminal. Gains are green, losses red, and what is unknown is a question mark."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

import msgspec
from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from schemas import wire
from schemas.errors import printable
from schemas.instruments import Instrument, NamesInstrument
from schemas.snapshot import PendingTrade, Position, Snapshot, Trade

Cell = Text | str


class _Served(msgspec.Struct):
    age_ms: int
    source: str


class _Answer(msgspec.Struct):
    freshness: _Served


def print_answer(answer: str, console: Console | None = None) -> None:
    """Print an answer of `portfolio_status`."""
    snapshot, served = wire.decode(answer, Snapshot), wire.decode(answer, _Answer).freshness
    age = Text(f"{served.age_ms:,} ms old, {served.source}", "red" if served.source == "stale" else "dim")
    print_snapshot(snapshot, age, snapshot.freshness.built_at.timestamp() + served.age_ms / 1000, console)


def print_snapshot(snapshot: Snapshot, note: Cell, now: float, console: Console | None = None) -> None:
    parts = [
        heading(snapshot, note),
        totals(snapshot),
        *positions(snapshot.positions),
        *greeks(snapshot),
        *pending(snapshot.pending_trades, now),
        *recent(snapshot.recent_trades),
        *warnings(snapshot),
    ]
    (console or Console()).print(Group(*parts))


def heading(snapshot: Snapshot, note: Cell) -> Text:
    doubt = "" if snapshot.freshness.verified else ("  unverified", "yellow")
    return Text.assemble((printable(snapshot.account.account_id), "bold"), f" ({snapshot.account.mode})  ", note, doubt)


def totals(snapshot: Snapshot) -> Table:
    account, summary = snapshot.account, snapshot.summary
    amounts = money(summary.equity), money(account.balance), money(account.buying_power)
    gains = gain(summary.unrealized_pl), gain(summary.day_pl), gain(summary.total_pl)
    return table(["Equity", "Cash", "Buying power", "Open P&L", "Day P&L", "Total P&L"], [[*amounts, *gains]], left=0)


def positions(rows: Sequence[Position]) -> list[RenderableType]:
    if not rows:
        return [Text("\nNo positions.", "dim")]
    cells: Iterable[list[Cell]] = (
        [
            _name(p),
            number(p.quantity),
            price(p.avg_price),
            price(p.current_price),
            money(p.market_value),
            gain(p.unrealized_pl),
        ]
        for p in rows
    )
    return ["", table(["Position", "Qty", "Avg", "Price", "Value", "Open P&L"], cells)]


def greeks(snapshot: Snapshot) -> list[RenderableType]:
    cells = [
        [printable(symbol), money(g.delta), money(g.gamma), money(g.theta), money(g.vega)]
        for symbol, g in snapshot.summary.greeks.items()
    ]
    return ["", table(["Greeks", "Delta", "Gamma", "Theta", "Vega"], cells)] if cells else []


def pending(rows: Sequence[PendingTrade], now: float, out_of: int = 0) -> list[RenderableType]:
    title = f"Pending, {len(rows)} of {out_of:,}" if out_of > len(rows) else "Pending"
    cells = (
        [
            _name(t),
            t.side,
            number(t.quantity),
            price(t.price),
            _left(t.expires_at.timestamp() - now) if t.expires_at else "",
        ]
        for t in rows
    )
    return ["", table([title, "Side", "Qty", "Price", "Lapses in"], cells, left=2)] if rows else []


def recent(rows: Sequence[Trade]) -> list[RenderableType]:
    cells = ([_name(t), t.side, number(t.quantity), price(t.price), f"{t.executed_at:%b %d %H:%M:%S}"] for t in rows)
    return ["", table(["Recent trade", "Side", "Qty", "Price", "New York time"], cells, left=2)] if rows else []


def warnings(snapshot: Snapshot) -> list[RenderableType]:
    lines = [Text(printable(f"{notice.code}: {notice.message}"), "yellow") for notice in snapshot.summary.warnings]
    return ["", *lines] if lines else []


def money(amount: Decimal | None) -> str:
    return "?" if amount is None else f"{amount:,.2f}"


def price(amount: Decimal | None) -> str:
    return money(amount) if amount is None or abs(amount) >= 1 or amount == round(amount, 2) else f"{amount:.4g}"


def number(amount: Decimal | None) -> str:
    return "?" if amount is None else f"{amount.normalize():,f}"


def gain(amount: Decimal | None) -> Text:
    if not amount:
        return Text(money(amount))
    return Text(f"{amount:+,.2f}", "green" if amount > 0 else "red")


def _left(seconds: float) -> str:
    for unit, size in ("d", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(0, seconds):.0f} s"


def _name(row: NamesInstrument) -> str:
    return printable(str(Instrument.of(row)))


def table(titles: Sequence[str], rows: Iterable[Sequence[Cell]], *, left: int = 1) -> Table:
    """The first `left` columns are words, and the rest numbers. A number is folded rather than cut."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim")
    for index, title in enumerate(titles):
        grid.add_column(title, justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))  # a str would be markup
    return grid
