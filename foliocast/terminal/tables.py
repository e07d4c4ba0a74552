"""A snapshot as tables for a terminal. Gains are green, losses red, and what is unknown is a question mark."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

import msgspec
from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from portfolio.pending import by_order
from schemas import wire
from schemas.errors import printable
from schemas.groups import AnySnapshot, GroupSnapshot, MissingMember, account_of_row
from schemas.instruments import Instrument, NamesInstrument
from schemas.snapshot import Notice, PendingTrade, Position, Snapshot, Trade

Cell = Text | str

STAGES = {None: "", "planned": "plan", "awaiting_approval": "approval", "working": "working"}


class _AnswerFreshness(msgspec.Struct):
    age_ms: int
    source: str


class _AnswerExtras(msgspec.Struct):
    """What an answer of `portfolio_status` has beyond the snapshot."""

    freshness: _AnswerFreshness


def print_answer(answer: str, console: Console | None = None) -> None:
    """Print one account's answer of `portfolio_status`."""
    freshness = wire.decode(answer, _AnswerExtras).freshness
    print_read(wire.decode(answer, Snapshot), freshness.source, freshness.age_ms, console)


def print_read(snapshot: AnySnapshot, source: str, age_ms: int, console: Console | None = None) -> None:
    if source == "history":
        then = Text(f"as it was on {snapshot.account.as_of:%Y-%m-%d at %H:%M:%S} in New York", "yellow")
        print_snapshot(snapshot, then, snapshot.account.as_of.timestamp(), console)
        return
    note = Text(f"{age_ms:,} ms old, {source}", "red" if source == "stale" else "dim")
    answered_at = snapshot.freshness.built_at.timestamp() + age_ms / 1000
    print_snapshot(snapshot, note, answered_at, console)


def print_snapshot(snapshot: AnySnapshot, note: Cell, now: float, console: Console | None = None) -> None:
    """Print every table. `note` goes beside the account's name, and plans count down from `now`."""
    parts = [
        heading(snapshot, note),
        totals(snapshot),
        *member_totals(snapshot),
        *positions(snapshot.positions),
        *combined_positions(snapshot),
        *greeks(snapshot),
        *pending(snapshot.pending_trades, now),
        *approval_hint(snapshot.pending_trades),
        *recent(snapshot.recent_trades),
        *warnings(snapshot.summary.warnings),
    ]
    if console is None:
        console = Console()
    console.print(Group(*parts))


def heading(snapshot: AnySnapshot, note: Cell) -> Text:
    account = snapshot.account
    text = Text.assemble((printable(account.account_id), "bold"), f" ({account.mode})  ", note)
    if not snapshot.freshness.verified:
        text.append("  unverified", "yellow")
    return text


def totals(snapshot: AnySnapshot) -> Table:
    account = snapshot.account
    summary = snapshot.summary
    cells: dict[str, Cell] = {
        "Equity": money(summary.equity),
        "Cash": money(account.balance),
        "Buying power": money(account.buying_power),
        "Open P&L": gain(summary.unrealized_pl),
        "Day P&L": gain(summary.day_pl),
        "Total P&L": gain(summary.total_pl),
    }
    return table(list(cells), [list(cells.values())], left=0)


def member_totals(snapshot: AnySnapshot) -> list[RenderableType]:
    """A warning has the cause for each that is missing."""
    if not isinstance(snapshot, GroupSnapshot):
        return []
    rows: list[list[Cell]] = []
    for member in snapshot.accounts:
        if isinstance(member, MissingMember):
            rows.append([printable(member.name), Text("missing", "bold red"), "?", "?", "?"])
        else:
            rows.append(
                [printable(member.name), member.mode, money(member.equity), money(member.balance), gain(member.day_pl)]
            )
    return ["", table(["Account", "Mode", "Equity", "Cash", "Day P&L"], rows, left=2)]


def combined_positions(snapshot: AnySnapshot) -> list[RenderableType]:
    if not isinstance(snapshot, GroupSnapshot) or not snapshot.combined_positions:
        return []
    rows: list[list[Cell]] = [
        [
            instrument_name(row),
            number(row.quantity),
            price(row.avg_price),
            money(row.market_value),
            gain(row.unrealized_pl),
        ]
        for row in snapshot.combined_positions
    ]
    return ["", table(["In several accounts", "Qty", "Avg", "Value", "Open P&L"], rows)]


def positions(held: Sequence[Position]) -> list[RenderableType]:
    if not held:
        return [Text("\nNo positions.", "dim")]
    rows: list[list[Cell]] = [
        [
            instrument_name(position),
            number(position.quantity),
            price(position.avg_price),
            price(position.current_price),
            money(position.market_value),
            gain(position.unrealized_pl),
        ]
        for position in held
    ]
    return ["", table_of(held, ["Position", "Qty", "Avg", "Price", "Value", "Open P&L"], rows)]


def greeks(snapshot: AnySnapshot) -> list[RenderableType]:
    if not snapshot.summary.greeks:
        return []
    rows = [
        [printable(symbol), money(total.delta), money(total.gamma), money(total.theta), money(total.vega)]
        for symbol, total in snapshot.summary.greeks.items()
    ]
    return ["", table(["Greeks", "Delta", "Gamma", "Theta", "Vega"], rows)]


def pending(trades: Sequence[PendingTrade], now: float, out_of: int = 0) -> list[RenderableType]:
    """If `trades` are only some of the pending trades, `out_of` is the number of all of them."""
    if not trades:
        return ["", Text(f"{out_of:,} pending", "dim")] if out_of else []
    title = f"Pending, {len(trades)} of {out_of:,}" if out_of > len(trades) else "Pending"
    orders = by_order(trades)
    rows = [row for legs in orders for row in _order_rows(legs, now)]
    in_that_order = [leg for legs in orders for leg in legs]
    return ["", table_of(in_that_order, [title, "Stage", "Side", "Qty", "Price", "Lapses in"], rows, left=3)]


def approval_hint(trades: Sequence[PendingTrade]) -> list[RenderableType]:
    count = sum(legs[0].stage == "awaiting_approval" for legs in by_order(trades))
    if count == 0:
        return []
    orders = "1 order waits" if count == 1 else f"{count:,} orders wait"
    return [Text(f"{orders} for approval. See `foliocast approvals`.", "yellow")]


def _order_rows(legs: Sequence[PendingTrade], now: float) -> list[list[Cell]]:
    """One row for each leg, with a bracket that joins them."""
    brackets = [""] if len(legs) == 1 else ["┌ ", *["│ "] * (len(legs) - 2), "└ "]
    return [
        [
            bracket + instrument_name(leg),
            STAGES[leg.stage],
            leg.side,
            _order_size(leg),
            _order_price(leg),
            _lapses_in(leg, now),
        ]
        for bracket, leg in zip(brackets, legs, strict=True)
    ]


def _order_size(trade: PendingTrade) -> str:
    if trade.quantity is None and trade.amount is not None:
        return f"${money(trade.amount)}"
    return number(trade.quantity)


def _order_price(trade: PendingTrade) -> str:
    """A bare number is a locked price. A limit or a stop is named, since one must not be taken for the other."""
    terms = []
    if trade.stop_price is not None:
        terms.append(f"stop {_exact_price(trade.stop_price)}")
    if trade.limit_price is not None:
        terms.append(f"limit {_exact_price(trade.limit_price)}")
    if trade.net_limit_price is not None:
        kind = "credit" if trade.net_limit_price < 0 else "debit"
        terms.append(f"net {kind} {_exact_price(abs(trade.net_limit_price))}")
    if terms:
        return " ".join(terms)
    if trade.price is None and trade.order_type:  # such as a trailing stop
        return printable(trade.order_type, 20)
    return price(trade.price)


def _exact_price(amount: Decimal) -> str:
    decimals = number(amount).partition(".")[2]
    return number(amount) if len(decimals) > 2 else money(amount)


def _lapses_in(trade: PendingTrade, now: float) -> str:
    if trade.expires_at is None:
        return printable(trade.time_in_force or "", 20)
    return _time_left(trade.expires_at.timestamp() - now)


def recent(trades: Sequence[Trade]) -> list[RenderableType]:
    if not trades:
        return []
    rows = [
        [
            instrument_name(trade),
            trade.side,
            number(trade.quantity),
            price(trade.price),
            f"{trade.executed_at:%b %d %H:%M:%S}",
        ]
        for trade in trades
    ]
    return ["", table_of(trades, ["Recent trade", "Side", "Qty", "Price", "New York time"], rows, left=2)]


def warnings(notices: Sequence[Notice]) -> list[RenderableType]:
    lines = [Text(printable(f"{notice.code}: {notice.message}", 600), "yellow") for notice in notices]
    return ["", *lines] if lines else []


def money(amount: Decimal | None) -> str:
    return "?" if amount is None else f"{amount:,.2f}"


def price(amount: Decimal | None) -> str:
    """Like `money`, but a price below a dollar that has fractions of a cent keeps four significant digits."""
    if amount is not None and abs(amount) < 1 and amount != round(amount, 2):
        return f"{amount:.4g}"
    return money(amount)


def number(amount: Decimal | None) -> str:
    return "?" if amount is None else f"{amount.normalize():,f}"


def gain(amount: Decimal | None) -> Text:
    if amount is None:
        return Text("?")
    if amount == 0:
        return Text("0.00")  # never -0.00
    return Text(f"{amount:+,.2f}", "green" if amount > 0 else "red")


def _time_left(seconds: float) -> str:
    """In the largest unit of which at least two are left."""
    for unit, size in ("d", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(0, seconds):.0f} s"


def instrument_name(row: NamesInstrument) -> str:
    return printable(str(Instrument.of(row)))


def table_of(
    records: Sequence[object], titles: Sequence[str], rows: Iterable[Sequence[Cell]], *, left: int = 1
) -> Table:
    """A table with a row for each record. Those of a group get their account as the second column."""
    if account_of_row(records[0]) is None:
        return table(titles, rows, left=left)
    names = [printable(account_of_row(record) or "") for record in records]
    with_names = [[row[0], name, *row[1:]] for name, row in zip(names, rows, strict=True)]
    return table([titles[0], "Account", *titles[1:]], with_names, left=left + 1)


def table(titles: Sequence[str], rows: Iterable[Sequence[Cell]], *, left: int = 1) -> Table:
    """The first `left` columns are words, and the rest numbers. A number is folded rather than cut."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim")
    for index, title in enumerate(titles):
        grid.add_column(title, justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        # rich would read a plain string as markup, and a cell may hold a backend's text.
        cells = [Text(cell) if isinstance(cell, str) else cell for cell in row]
        grid.add_row(*cells)
    return grid
