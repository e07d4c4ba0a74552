"""G11: what the history tools say is in the ledger, or is null."""

from decimal import Decimal

from tests.soak.checks.findings import place
from tests.soak.checks.ledger import terms
from tests.soak.record import TIMEOUT, seconds

PRICE_MOVES = Decimal("0.05")
"""How far the shares' prices may be from those of their last trades. It comes to less than any deposit."""
ROUNDING = Decimal("0.006")
"""Just over what a return loses by being rounded to two places."""


def check_history(findings, account, ledger):
    checks = {"portfolio_history": _wrong_returns, "portfolio_changes": _wrong_changes, "list_trades": _wrong_trades}
    for call in account.calls:
        if call.tool in checks and "freshness" in call.answer:
            findings.judge("G11", call.tool, place(account, call), checks[call.tool](call, ledger))


def _warnings(answer):
    return {warning["code"] for warning in answer["warnings"]}


def _states_at(ledger, text, call):
    """Those that a record of that time can show. It is dated when its calls began, perhaps cut to the second."""
    at = seconds(text)
    least_fills, least_moves = ledger.surely_before(at)
    most_fills, most_moves = ledger.possibly_by(min(at + 1 + TIMEOUT, call.ended))
    return [(n, m) for n in range(least_fills, most_fills + 1) for m in range(least_moves, most_moves + 1)]


def _spans(ledger, answer, call):
    """The pairs of states that the answer's `from` and `to` can stand for."""
    starts = _states_at(ledger, answer["from"], call)
    return [(start, end) for start in starts for end in _states_at(ledger, answer["to"], call)]


def _wrong_returns(call, ledger):
    answer = call.answer
    if None in (answer["net_deposits"], answer["pl"], answer["return_pct"]):
        if not _warnings(answer) & {"gap", "unexplained_cash"}:
            yield "a figure is null with no warning"
        return
    if answer["pl"] != answer["end_equity"] - answer["start_equity"] - answer["net_deposits"]:
        yield "its profit is not the change in equity less the deposits"
    if not any(_fits(answer, ledger, start, end) for start, end in _spans(ledger, answer, call)):
        yield f"the ledger never had deposits of {answer['net_deposits']} with an equity of {answer['end_equity']}"
    plain_return = 100 * Decimal(answer["pl"]) / answer["start_equity"]
    if abs(answer["return_pct"] - plain_return) > ROUNDING + abs(plain_return) / 4:
        yield f"a profit of {answer['pl']} is no return of {answer['return_pct']}%"


def _fits(answer, ledger, start, end):
    fills, moves = end
    if answer["net_deposits"] != ledger.deposits_after[moves] - ledger.deposits_after[start[1]]:
        return False
    value = ledger.value_after(fills)
    equity = ledger.cash_after[fills] + ledger.deposits_after[moves] + value
    return abs(answer["end_equity"] - equity) <= value * PRICE_MOVES


def _wrong_changes(call, ledger):
    answer = call.answer
    yield from _unknown_trades(answer["trades"], ledger)
    if answer["net_deposits"] is None or answer.get("omitted_trades"):
        return
    listed = {trade["trade_id"] for trade in answer["trades"]}
    for (first_fill, first_move), (last_fill, last_move) in _spans(ledger, answer, call):
        deposits = ledger.deposits_after[last_move] - ledger.deposits_after[first_move]
        cash = ledger.cash_after[last_fill] - ledger.cash_after[first_fill] + deposits
        made = {trade["trade_id"] for trade in ledger.trades[first_fill:last_fill]}
        if (answer["net_deposits"], answer["cash_change"], listed) == (deposits, cash, made):
            return
    yield "its trades, deposits and change in cash are not the ledger's for that time"


def _wrong_trades(call, ledger):
    answer = call.answer
    yield from _unknown_trades(answer["trades"], ledger)
    if _warnings(answer) & {"gap", "unexplained_cash"} or call.arguments.get("offset"):
        return
    numbers = [ledger.number.get(trade["trade_id"], 0) for trade in answer["trades"]]
    newest = max(numbers, default=0)
    oldest = min(numbers, default=1) if answer["next_offset"] else 1
    if numbers != list(range(newest, oldest - 1, -1)):
        yield "it skips a trade with no warning, or has them out of order"
    if newest < ledger.surely_before(seconds(answer["freshness"]["built_at"]))[0]:
        yield "it lacks the newest trades with no warning"


def _unknown_trades(trades, ledger):
    if len({trade["trade_id"] for trade in trades}) < len(trades):
        yield "it lists a trade twice"
    for trade in trades:
        number = ledger.number.get(trade["trade_id"])
        if number is None or terms(trade) != terms(ledger.trades[number - 1]):
            yield f"the ledger has no such trade as {trade['trade_id']}"
