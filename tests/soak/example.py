"""A small record in which every guarantee holds, for tests to doctor. Its times are seconds after `START`.

| At | What happens |
|---|---|
| 10 | `bought` is planned and confirmed, and fills |
| 20 | `resting` is planned and confirmed, and works |
| 30 | The owner deposits 2,000 |
| 40 | `resting` is cancelled |
| 50 | `approved` is planned, approved by the owner, and fills |

Five seconds after each, a worker writes a snapshot, and a second later an agent reads it.
"""

import json
from datetime import UTC, datetime
from decimal import Decimal

from tests.soak.checks.snapshots import FIVE_CALLS
from tests.soak.record import (
    Account,
    Books,
    Call,
    Command,
    Ending,
    Event,
    Life,
    Limits,
    NatsConnection,
    Probe,
    Record,
    Request,
    Write,
)

START = 1_779_804_000
MINUTES = 20


def iso(at):
    return datetime.fromtimestamp(START + at, UTC).isoformat()


def fill(trade_id, quantity, at):
    terms = {"symbol": "KO", "side": "buy", "quantity": quantity, "price": 100}
    return {"trade_id": trade_id, **terms, "executed_at": iso(at)}


BOUGHT = fill("bought", 2, 11.2)
APPROVED = fill("approved", 6, 53.2)
WORKING = {"trade_id": "resting", "stage": "working"}


def freshness(built_at):
    return {"built_at": iso(built_at), "fresh_until": iso(built_at + 10), "verified": True, "source": "snapshot"}


def snapshot(built_at, cash, trades, pending=()):
    shares = sum(trade["quantity"] for trade in trades)
    return {
        "account": {"account_id": "a", "balance": cash},
        "freshness": freshness(built_at),
        "stock_positions": [{"symbol": "KO", "quantity": shares}] if shares else [],
        "option_positions": [],
        "pending_trades": list(pending),
        "recent_trades": trades[::-1],
    }


SNAPSHOTS = {
    5: snapshot(5, 100_000, []),
    15: snapshot(15, 99_800, [BOUGHT]),
    25: snapshot(25, 99_800, [BOUGHT], [WORKING]),
    35: snapshot(35, 101_800, [BOUGHT], [WORKING]),
    45: snapshot(45, 101_800, [BOUGHT]),
    55: snapshot(55, 101_200, [BOUGHT, APPROVED]),
}


def call(at, tool, answer, gateway="gateway-1", **arguments):
    return Call(gateway, tool, arguments, START + at, START + at + 0.5, 200, json.dumps(answer))


def request(at, sender, method, path, reply=None):
    return Request(sender, method, path, START + at, START + at + 0.1, 200, json.dumps(reply) if reply else "")


def command(at, action, subject=""):
    return Command(action, subject, START + at, START + at + 1, succeeded=True)


def _audit(account, at, action, trade_id, **details):
    account.audit.append(json.dumps({"time": iso(at), "action": action, "trade_id": trade_id, "details": details}))


def _event(account, at, kind, **data):
    account.events.append(Event(START + at, json.dumps({"type": kind, "data": data})))


def _plan(account, at, trade_id, quantity):
    terms = {"symbol": "KO", "side": "buy", "quantity": quantity, "price": 100, "total": 100 * quantity}
    plan = {"trade_id": trade_id, **terms, "expires_at": iso(at + 60), "status": "pending"}
    account.calls.append(call(at, "plan_trade", plan))
    account.requests.append(request(at + 0.1, "gateway-1", "POST", "/trades", plan))
    _audit(account, at + 0.3, "plan", trade_id, backend_id=trade_id)


def _confirm(account, at, trade_id, trade=None):
    answer = {"trade_id": trade_id, "status": "working"}
    _audit(account, at + 0.1, "sent", trade_id)
    if trade:
        answer = {**trade, "status": "executed", "executed_price": trade["price"]}
        _audit(account, at + 0.4, "outcome", trade_id, status="executed", filled_quantity=trade["quantity"], price=100)
        _event(account, at + 0.4, "trade.executed", trade_id=trade_id)
    account.calls.append(call(at, "execute_trade", answer, trade_id=trade_id, action="confirm"))
    account.requests.append(request(at + 0.15, "gateway-1", "POST", f"/trades/{trade_id}/confirm", answer))


def _trade(account):
    _plan(account, 10, "bought", 2)
    _confirm(account, 11, "bought", BOUGHT)
    _plan(account, 20, "resting", 1)
    _confirm(account, 21, "resting")
    account.commands.append(command(30, "deposit", "2000"))
    _event(account, 31, "account.changed", reason="deposit", amount=2000)
    cancelled = {"trade_id": "resting", "status": "cancelled"}
    account.calls.append(call(40, "execute_trade", cancelled, trade_id="resting", action="cancel"))
    account.requests.append(request(40.1, "gateway-1", "DELETE", "/trades/resting", cancelled))
    _plan(account, 50, "approved", 6)
    account.commands.append(command(51, "approve", "approved"))
    _confirm(account, 53, "approved", APPROVED)


def _read(account):
    account.requests.append(request(1, "worker-1", "GET", "/account"))  # at its start
    for at, each in SNAPSHOTS.items():
        account.requests += [request(at + 0.1, "worker-1", "GET", path) for path in FIVE_CALLS]
        account.writes.append(Write(at, START + at + 0.5, json.dumps(each)))
        account.calls.append(call(at + 1, "portfolio_status", each, "gateway-2"))


def _ask_history(account):
    common = {"warnings": [], "freshness": freshness(55), "to": iso(55), "net_deposits": 2000}
    returns = {"from": iso(0), "start_equity": 100_000, "end_equity": 102_010, "pl": 10, "return_pct": 0.01}
    account.calls += [
        call(57, "portfolio_history", common | returns),
        call(58, "list_trades", common | {"trades": [APPROVED, BOUGHT], "next_offset": None}),
        call(59, "portfolio_changes", common | {"from": iso(25), "cash_change": 1400, "trades": [APPROVED]}),
    ]


def _end(account):
    deposit = {"cash": 2000, "moved_at": iso(30.5)}
    last = SNAPSHOTS[55]
    account.books = Books(Decimal(-800), {"KO": Decimal(8)})
    account.ending = Ending(
        activity=[json.dumps({"fills": [{"trade": BOUGHT}, {"trade": APPROVED}], "movements": [deposit]})],
        account=json.dumps(last["account"]),
        positions=json.dumps({"positions": last["stock_positions"]}),
        pending=json.dumps({"trades": []}),
        bucket=json.dumps(last),
        statuses=[json.dumps(last)],
        history=account.calls[-3].text,
        trades=[account.calls[-2].text],
    )


def example():
    limits = Limits(120, max_order=900, max_daily=850, max_position_pct=1, approve_over=500, symbols=["KO"])
    account = Account("a", "the-token", limits)
    for step in _trade, _read, _ask_history, _end:
        step(account)
    account.requests.sort(key=lambda each: each.sent_at)
    refused = Call("gateway-1", "portfolio_status", {}, START + 70, START + 71, 401)
    served = call(1, "portfolio_status", SNAPSHOTS[5])
    return Record(
        began=START,
        ended=START + 60 * MINUTES,
        accounts=[account],
        lives=[Life("worker-1", START, [(START + at, 10**8) for at in range(0, 60 * MINUTES, 10)])],
        stale_if_error={"gateway-1": 0, "gateway-2": 30},
        probes=[Probe(START + 5, served), Probe(START + 5, refused)],
        secrets=[account.token],
        logs={"worker-1": "Rebuilt."},
        nats_connections=[NatsConnection("gateway-2", "nats-1", START, START + 100)],
    )
