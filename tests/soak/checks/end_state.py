"""The last comparison with the ledger. Each `of_` function yields the differences."""

from decimal import Decimal

from tests.soak.checks.ledger import quantities, terms
from tests.soak.checks.orders import distinct, orders_of
from tests.soak.checks.pictures import RECENT_TRADES
from tests.soak.record import exact


def check_end_state(findings, account, ledger):
    comparisons = {"ledgers": of_ledger, "buckets": of_bucket, "reads": of_statuses, "histories": of_history}
    if account.books is not None:
        comparisons |= {"audit trails": of_audit, "agents' books": of_books}
    for kind, differences in comparisons.items():
        findings.judge("End", kind, f"{account.id}, {kind}", differences(account, ledger))


def _balance(account):
    return exact(account.ending.account)["balance"]


def _shares(account):
    return quantities(exact(account.ending.positions)["positions"])


def of_ledger(account, ledger):
    """The backend's own lists must add up, or no other check could rest on them."""
    if ledger.cash_after[-1] + ledger.deposits_after[-1] != _balance(account):
        yield "the fills and movements do not add up to the cash"
    if ledger.shares_after[-1] != _shares(account):
        yield "the fills do not add up to the positions"


def of_bucket(account, ledger):
    return _of_snapshot(exact(account.ending.bucket), account, ledger)


def of_statuses(account, ledger):
    for text in account.ending.statuses:
        yield from _of_snapshot(exact(text), account, ledger)


def _of_snapshot(snapshot, account, ledger):
    if "account" not in snapshot:
        yield f"there is no snapshot: {snapshot}"
        return
    if not snapshot["freshness"]["verified"]:
        yield "the snapshot is not verified"
    if snapshot["account"]["balance"] != _balance(account):
        yield f"the cash is {snapshot['account']['balance']}, and the ledger's {_balance(account)}"
    if quantities(snapshot["stock_positions"]) != _shares(account):
        yield "the positions differ"
    if list(map(terms, snapshot["recent_trades"])) != list(map(terms, ledger.trades[::-1][:RECENT_TRADES])):
        yield "the recent trades differ"
    if _working(snapshot["pending_trades"]) != _working(exact(account.ending.pending)["trades"]):
        yield "the working orders differ"


def _working(rows):
    return {row["trade_id"] for row in rows if row["stage"] == "working"}


def of_history(account, ledger):
    listed = [trade for page in account.ending.trades for trade in exact(page).get("trades", ())]
    if list(map(terms, listed)) != list(map(terms, ledger.trades[::-1])):
        yield f"the {len(listed)} trades of list_trades are not the ledger's {len(ledger.trades)}"
    history = exact(account.ending.history)
    if history.get("net_deposits") != ledger.deposits_after[-1]:
        yield f"net_deposits is {history.get('net_deposits')}, and the ledger's {ledger.deposits_after[-1]}"
    if history.get("start_equity") != account.opening_cash or history.get("pl") is None:
        yield "there is no profit since the opening"
    for warning in history.get("warnings", ()):
        if warning["code"] in ("gap", "unexplained_cash"):
            yield f"the history still warns: {warning['message']}"


def of_audit(account, ledger):
    lines = {}
    for line in map(exact, account.audit):
        lines.setdefault(line["trade_id"], []).append(line)
    for order in distinct(orders_of(account, ledger)):
        own = lines.get(order.id, [])
        outcomes = [line["details"] for line in own if line["action"] == "outcome"]
        executed = [each for each in outcomes if each["status"] == "executed"]
        # The answer to a cancel that went on without the database is audited with its status alone.
        audited = [(each["filled_quantity"], each["price"]) for each in executed if "price" in each]
        made = [(ledger.trades[n - 1]["quantity"], ledger.trades[n - 1]["price"]) for n in order.fills]
        if bool(executed) != bool(made) or not set(audited) <= set(made):
            yield f"{order.id} has the fills {audited} in the audit trail, and {made} in the ledger"
        if made and not {"plan", "sent"} <= {line["action"] for line in own}:
            yield f"{order.id} was filled, and the audit trail lacks its plan or its sending"


def of_books(account, ledger):
    books = account.books
    if books.unsettled:
        yield f"the agents never learned how {', '.join(books.unsettled)} ended"
    signs = {"deposit": 1, "withdraw": -1}
    transfers = [each for each in account.commands if each.action in signs and each.succeeded]
    cash = account.opening_cash + books.cash + sum(signs[each.action] * Decimal(each.subject) for each in transfers)
    if cash != _balance(account):
        yield f"the agents and the owner count {cash} in cash, and the ledger {_balance(account)}"
    if {symbol: quantity for symbol, quantity in books.shares.items() if quantity} != _shares(account):
        yield "the agents count other positions"
