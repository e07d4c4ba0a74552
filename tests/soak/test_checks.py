"""Each check of the soak can fail: it finds what is doctored in a record that otherwise passes."""

import json
import subprocess
import sys
from collections import Counter

import pytest
from msgspec.structs import replace

from tests.harness.processes import ROOT
from tests.soak.checks import check
from tests.soak.checks.findings import Findings
from tests.soak.checks.work import LEAST_IN_A_MINUTE, check_work
from tests.soak.example import (
    APPROVED,
    BOUGHT,
    MINUTES,
    SNAPSHOTS,
    START,
    WORKING,
    call,
    command,
    example,
    iso,
    request,
)
from tests.soak.record import Fault, Probe, Write


@pytest.fixture
def record():
    return example()


@pytest.fixture
def account(record):
    return record.accounts[0]


def found(record, topic):
    return "\n".join(check(record).violations[topic])


def changed(text, changes):
    """A key of `changes` is a path with dots."""
    whole = json.loads(text)
    for path, value in changes.items():
        *outer, key = path.split(".")
        part = whole
        for name in outer:
            part = part[name]
        part[key] = value
    return json.dumps(whole)


def call_at(account, at):
    [result] = [each for each in account.calls if each.began == START + at]
    return result


def change_answer(account, at, changes):
    doctored = call_at(account, at)
    doctored.text = changed(doctored.text, changes)


def failed(at, tool, code, message="It failed.", **arguments):
    return call(at, tool, {"error": {"code": code, "message": message}}, **arguments)


def fault(began, ended, *what):
    return Fault(*what, began=START + began, ended=START + ended)


def test_the_example_breaks_no_guarantee_and_each_is_checked_on_it(record):
    assert [failure for failure in check(record).failures() if not failure.startswith("Work")] == []


def test_a_guarantee_that_was_checked_on_nothing_fails(record, account):
    account.writes = account.writes[-1:]
    assert "G3 was checked on nothing." in check(record).failures()


def test_the_checks_load_nothing_of_the_product():
    program = "import sys, tests.soak.checks; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    ours = {path.parent.name for path in (*ROOT.glob("*/__init__.py"), *ROOT.glob("client/*/__init__.py"))}
    assert "schemas" in ours
    assert ours & set(loaded.stdout.split()) <= {"tests"}


@pytest.mark.parametrize(
    ("at", "built_at", "lacks"),
    [
        (10.6, 5, "bought, pending"),
        (12, 5, "bought, executed"),
        (22, 15, "resting, pending"),
        (32, 25, "2000, moved"),
        (41, 35, "resting, cancelled"),
    ],
)
def test_g1_a_read_lacks_an_announced_change(record, account, at, built_at, lacks):
    account.calls.append(call(at, "portfolio_status", SNAPSHOTS[built_at], "gateway-2"))
    assert f"lacks {lacks}" in found(record, "G1")


def test_g1_a_read_shows_a_confirmed_order_as_a_plan(record, account):
    change_answer(account, 26, {"pending_trades": [WORKING | {"stage": "planned"}]})
    assert "lacks resting, working" in found(record, "G1")


@pytest.mark.parametrize(
    ("gateway", "faults", "is_wrong"),
    [("gateway-1", [], True), ("gateway-2", [], False), ("gateway-1", [fault(41, 42, "kill", "gateway-1")], False)],
)
def test_g1_an_unannounced_change_binds_only_its_gateway_while_it_lives(record, account, gateway, faults, is_wrong):
    change_answer(account, 40, {"announced": False})
    record.faults = faults
    account.calls.append(call(43, "portfolio_status", SNAPSHOTS[35], gateway))
    assert bool(found(record, "G1")) == is_wrong


@pytest.mark.parametrize(
    ("cut", "is_wrong"),
    [
        (fault(36, 46, "cut", "nats-1", "nats"), False),
        (fault(36, 46, "cut", "nats-2", "nats"), True),
        (fault(41, 46, "cut", "nats-1", "nats"), True),
        (fault(36, 42, "cut", "nats-1", "nats"), True),
        (fault(36, 46, "kill", "nats-1"), True),
    ],
)
def test_g1_only_a_change_made_while_the_gateway_s_own_node_is_cut_off_may_be_missed(record, account, cut, is_wrong):
    record.faults = [cut]
    account.calls.append(call(43, "portfolio_status", SNAPSHOTS[35], "gateway-2"))
    assert bool(found(record, "G1")) == is_wrong


@pytest.mark.parametrize(
    ("at", "source", "gateway", "problem"),
    [
        (65.1, "snapshot", "gateway-2", "after fresh_until"),
        (66, "stale", "gateway-1", "does not allow"),
        (86, "stale", "gateway-2", "does not allow"),
    ],
)
def test_g2_an_answer_is_too_old(record, account, at, source, gateway, problem):
    account.calls.append(call(at, "portfolio_status", SNAPSHOTS[55], gateway))
    change_answer(account, at, {"freshness.source": source})
    assert problem in found(record, "G2")


@pytest.mark.parametrize(
    ("topic", "changes", "problem"),
    [
        ("G2", {"freshness.fresh_until": iso(66)}, "longer than the TTL"),
        ("G2", {"freshness.built_at": iso(58)}, "in the future"),
        ("G2", SNAPSHOTS[45] | {"freshness": SNAPSHOTS[55]["freshness"]}, "from before its built_at"),
        ("G4", {"account.balance": 0}, "never had the cash"),
        ("G4", {"stock_positions": [{"symbol": "KO", "quantity": 7}]}, "never had these positions"),
        ("G4", {"recent_trades": [APPROVED]}, "never were the account's newest trades"),
        ("G4", {"pending_trades": [{"trade_id": "other"}]}, "never had one of these pending"),
        ("G5", {"account.balance": 101_800}, "its cash is not"),
        ("G5", {"account.balance": 99_200}, "its cash is not"),  # both trades, without the deposit between them
        ("G5", {"stock_positions": [{"symbol": "KO", "quantity": 2}]}, "its positions are not"),
        ("G5", {"pending_trades": [{"trade_id": "approved"}]}, "both pending and executed"),
        ("G9", {"account.account_id": "b"}, "it is of b"),
    ],
)
@pytest.mark.parametrize("where", ["the bucket", "portfolio_status"])
def test_a_snapshot_is_wrong(record, account, where, topic, changes, problem):
    doctored = account.writes[-1] if where == "the bucket" else call_at(account, 56)
    doctored.text = changed(doctored.text, changes)
    [violation] = check(record).violations[topic]
    assert where in violation
    assert problem in violation


def test_g3_the_bucket_steps_back(record, account):
    account.writes.append(Write(56, START + 56, json.dumps(SNAPSHOTS[45])))
    assert "began 10.000 s later" in found(record, "G3")


def test_g4_a_snapshot_is_built_though_a_call_failed(record, account):
    account.requests[-1].status = 500
    assert "did not answer all of its five calls" in found(record, "G4")


def test_g5_an_unverified_snapshot_may_be_torn(record, account):
    change_answer(account, 56, {"account.balance": 101_800, "freshness.verified": False})
    assert not found(record, "G5")


def test_g6_a_change_never_reaches_the_bucket(record, account):
    account.writes.pop()
    assert "never reached the bucket" in found(record, "G6")


@pytest.mark.parametrize(
    ("part", "delay", "is_wrong"),
    [("worker-1", 25, True), ("nats-1", 25, False), ("nats-1", 30, True), ("paper", 30, False)],
)
def test_g6_a_change_is_late_and_only_an_election_or_the_backend_excuses_it(record, account, part, delay, is_wrong):
    account.writes[-1].stored_at += delay
    record.faults = [fault(54, 80, "kill", part)]
    assert ("s to reach the bucket" in found(record, "G6")) == is_wrong


def test_g6_a_fill_is_never_announced(record, account):
    account.events.pop()
    assert "approved was never announced" in found(record, "G6")


@pytest.mark.parametrize(
    ("what", "is_wrong"),
    [
        (("kill", "worker-1"), True),
        (("cut", "worker-1", "paper"), True),
        (("kill", "gateway-2"), True),
        (("cut", "gateway-1", "nats"), True),
        (("kill", "gateway-1"), False),
        (("freeze", "paper"), False),
    ],
)
def test_g6_a_read_fails_and_only_its_gateway_or_the_backend_excuses_it(record, account, what, is_wrong):
    account.calls.append(failed(200, "portfolio_status", "backend_unavailable"))
    record.faults = [fault(195, 205, *what)]
    assert ("it failed" in found(record, "G6")) == is_wrong


@pytest.mark.parametrize(
    ("count", "first_at", "faults", "is_wrong"),
    [
        (0, 170, [], True),
        (50, 170, [], True),
        (55, 170, [], False),
        (55, 100, [], True),
        (40, 170, [fault(150, 160, "cut", "worker-1", "paper")], False),
        (10, 170, [fault(150, 160, "cut", "worker-1", "paper")], True),
    ],
)
def test_g6_a_read_is_rate_limited_and_only_a_spent_budget_excuses_it(
    record, account, count, first_at, faults, is_wrong
):
    record.faults = faults
    account.calls.append(failed(200, "portfolio_status", "rate_limited"))
    account.requests += [request(first_at + n / 2, "worker-1", "GET", "/history") for n in range(count)]
    assert ("it failed" in found(record, "G6")) == is_wrong


@pytest.mark.parametrize(("reply_takes", "is_wrong"), [(0.01, True), (0.5, False)])
def test_g6_a_read_times_out_and_only_an_overloaded_machine_excuses_it(record, account, reply_takes, is_wrong):
    account.calls.append(replace(failed(200, "portfolio_status", "backend_unavailable"), ended=START + 210))
    account.requests.append(replace(request(205, "worker-1", "GET", "/history"), answered_at=START + 205 + reply_takes))
    assert ("it failed" in found(record, "G6")) == is_wrong


@pytest.mark.parametrize(("count", "is_read", "problem"), [(97, True, "over 80%"), (61, False, "over 50%")])
def test_g7_the_workers_together_make_one_request_too_many(record, account, count, is_read, problem):
    if is_read:
        account.calls.append(failed(230, "portfolio_status", "rate_limited"))
    requests = [request(200 + n / 2, f"worker-{1 + n % 2}", "GET", "/history") for n in range(count)]
    account.requests += requests[:-1]
    assert not found(record, "G7")
    account.requests.append(requests[-1])
    assert problem in found(record, "G7")


def test_g8_a_confirm_is_sent_again_unasked(record, account):
    account.requests.append(request(53.4, "gateway-1", "POST", "/trades/approved/confirm"))
    assert "no call had asked for" in found(record, "G8")


@pytest.mark.parametrize(
    "other_call",
    [
        failed(45, "plan_trade", "not_allowed"),
        failed(50.2, "plan_trade", "not_allowed", gateway="gateway-2"),
        replace(failed(2, "plan_trade", ""), status=None),
    ],
    ids=["refused earlier", "on another gateway", "unanswered long ago"],
)
def test_g8_a_plan_is_sent_again_and_a_call_that_sent_none_does_not_hide_it(record, account, other_call):
    account.calls.append(other_call)
    account.requests.append(replace(request(50.4, "gateway-1", "POST", "/trades"), status=None))
    assert "a plan was sent that no call had asked for" in found(record, "G8")


@pytest.mark.parametrize(("trade_id", "at", "is_wrong"), [("approved", 53.05, False), ("resting", 21.05, True)])
@pytest.mark.parametrize("method", ["POST", "DELETE"])
def test_g8_only_an_approved_order_s_confirm_may_withdraw_it_and_plan_again(
    record, account, method, trade_id, at, is_wrong
):
    path = "/trades" if method == "POST" else f"/trades/{trade_id}"
    account.requests.append(replace(request(at, "gateway-1", method, path), status=None))
    assert ("no call had asked for" in found(record, "G8")) == is_wrong


@pytest.mark.parametrize(("at", "trade_id"), [(40.3, "resting"), (45, "resting"), (10.4, "bought")])
def test_g8_a_cancel_is_sent_again_or_unasked(record, account, at, trade_id):
    account.requests.append(request(at, "gateway-1", "DELETE", f"/trades/{trade_id}"))
    assert "a cancel was sent that no call had asked for" in found(record, "G8")


@pytest.mark.parametrize(("count", "is_wrong"), [(1, False), (2, True)])
def test_g8_the_gate_may_withdraw_once_a_plan_that_it_refuses(record, account, count, is_wrong):
    account.calls.append(failed(70, "plan_trade", "not_allowed"))
    account.requests.append(request(70.1, "gateway-1", "POST", "/trades", {"trade_id": "refused"}))
    account.requests += [request(70.2 + n / 10, "gateway-1", "DELETE", "/trades/refused") for n in range(count)]
    assert bool(found(record, "G8")) == is_wrong


@pytest.mark.parametrize(("code", "is_wrong"), [("backend_unavailable", True), ("outcome_unknown", False)])
def test_g8_a_cancel_that_the_backend_took_is_reported_as_failed(record, account, code, is_wrong):
    call_at(account, 40).text = failed(40, "execute_trade", code).text
    assert ("took the cancel" in found(record, "G8")) == is_wrong


def test_g8_a_cancel_that_comes_too_late_for_a_working_order_hides_the_fill(record, account):
    change_answer(account, 11, {"status": "working"})
    account.calls.append(failed(13, "execute_trade", "rejected", trade_id="bought", action="cancel"))
    assert "does not report the fill" in found(record, "G8")


@pytest.mark.parametrize(
    ("last_fill", "problem"),
    [
        (APPROVED | {"trade_id": "bought"}, "filled 2 times"),
        (APPROVED | {"trade_id": "other"}, "no agent had confirmed it"),
        (APPROVED | {"quantity": 7}, "not what was planned"),
        (APPROVED | {"price": 101}, "a fill that the ledger does not have"),
        (APPROVED | {"trade_id": "resting"}, "as cancelled an order that was filled"),
    ],
)
def test_g8_the_ledger_has_another_trade(record, account, last_fill, problem):
    [page] = account.ending.activity
    account.ending.activity = [changed(page, {"fills": [{"trade": BOUGHT}, {"trade": last_fill}]})]
    assert problem in found(record, "G8")


@pytest.mark.parametrize(("code", "is_wrong"), [("backend_unavailable", True), ("outcome_unknown", False)])
def test_g8_a_trade_that_was_made_is_reported_as_failed(record, account, code, is_wrong):
    call_at(account, 11).text = failed(11, "execute_trade", code).text
    assert ("reported a failure" in found(record, "G8")) == is_wrong


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        ({"error": {"code": "rejected", "message": "It has expired."}}, "it denies an order"),
        ({"error": {"code": "backend_unavailable", "message": "Nothing was sent."}}, "it denies an order"),
        ({"trade_id": "bought", "status": "working"}, "as working an order that had filled"),
    ],
)
def test_g8_a_repeated_confirm_hides_the_trade(record, account, answer, problem):
    account.calls.append(call(13, "execute_trade", answer, trade_id="bought", action="confirm"))
    assert problem in found(record, "G8")


def test_g8_an_order_is_reported_as_working_that_the_backend_never_took(record, account):
    next(each for each in account.requests if each.path == "/trades/resting/confirm").status = 409
    assert "had not accepted" in found(record, "G8")


@pytest.mark.parametrize(("revoked_at", "is_wrong"), [(0, True), (START + 9, True), (START + 11, False)])
def test_g9_a_token_works_that_is_wrong_or_was_revoked_a_minute_ago(record, revoked_at, is_wrong):
    record.probes.append(Probe(revoked_at, call(70, "portfolio_status", SNAPSHOTS[55])))
    assert ("was served" in found(record, "G9")) == is_wrong


@pytest.mark.parametrize(
    ("refusal", "counts"),
    [
        (failed(70, "portfolio_status", "unauthorized"), True),
        (failed(70, "portfolio_status", "backend_unavailable"), False),
        (replace(failed(70, "portfolio_status", ""), status=503), False),
    ],
)
def test_g9_only_unauthorized_counts_as_the_refusal_of_a_revoked_token(record, refusal, counts):
    record.probes[-1].call = refusal
    assert ("no gateway was seen to refuse" not in found(record, "G9")) == counts


@pytest.mark.parametrize(
    "before",
    [
        failed(1, "portfolio_status", "backend_unavailable"),
        call(1, "portfolio_status", {"freshness": {"source": "direct"}}),
        call(1, "portfolio_status", SNAPSHOTS[5], "gateway-2"),
    ],
    ids=["failed", "direct", "on another gateway"],
)
def test_g9_a_refusal_proves_nothing_unless_the_gateway_had_served_the_token_from_the_bucket(record, before):
    record.probes[0].call = before
    assert "no gateway was seen to refuse" in found(record, "G9")


def test_g9_a_refusal_proves_nothing_after_the_gateway_s_restart(record):
    record.lives.append(replace(record.lives[0], part="gateway-1", began=START + 30))
    assert "no gateway was seen to refuse" in found(record, "G9")


def test_g9_a_token_cancels_another_account_s_order(record):
    cancel = call(70, "execute_trade", {"status": "cancelled"}, trade_id="resting", action="cancel")
    record.probes.append(Probe(0, cancel, "b"))
    assert "others' orders was served" in found(record, "G9")


def test_g9_a_secret_gets_out(record, account):
    record.logs["worker-1"] += account.token
    record.nats_connections[0].has_leaked = True
    account.calls.append(failed(70, "get_quote", "unauthorized", account.token))
    account.audit[0] = changed(account.audit[0], {"by": account.token})
    account.commands[0].output = account.token
    record.probes[-1].call.text = account.token
    assert len(check(record).violations["G9"]) == 6


@pytest.mark.parametrize(
    ("limit", "problem"),
    [
        ({"max_order": 599}, "over max_order"),
        ({"max_daily": 799}, "to 800, over max_daily"),
        ({"max_daily": 299}, "resting: it took the day's total to 300"),
        ({"max_position_pct": 0}, "over max_position_pct"),
        ({"symbols": ["F"]}, "not among the symbols"),
        ({"approve_over": 199}, "bought: nobody had approved it"),
    ],
)
def test_g10_an_order_is_beyond_a_limit(record, account, limit, problem):
    account.limits = replace(account.limits, **limit)
    assert problem in found(record, "G10")


def test_g10_an_order_is_approved_only_after_it_was_sent(record, account):
    account.commands[-1] = command(54, "approve", "approved")
    assert "nobody had approved it" in found(record, "G10")


@pytest.mark.parametrize(("audited_at", "is_wrong"), [(None, True), (54, True), (51.5, False)])
def test_g10_a_failed_command_is_an_approval_only_if_the_audit_trail_has_it(record, account, audited_at, is_wrong):
    account.commands[-1].succeeded = False
    if audited_at:
        account.audit.append(json.dumps({"time": iso(audited_at), "action": "approval", "trade_id": "approved"}))
    assert ("nobody had approved it" in found(record, "G10")) == is_wrong


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("approved orders", {"status": "awaiting_approval"}),
        ("confirms refused by a halt", {"error": {"code": "not_allowed", "message": "Trading has been halted."}}),
    ],
)
def test_g10_even_the_shortest_run_needs_an_approved_order_and_a_halted_confirm(record, account, kind, answer):
    record.ended = START + 120
    assert f"{kind}: only 0" in found(record, "Work")
    account.calls.append(call(50.5, "execute_trade", answer, trade_id="approved", action="confirm"))
    assert kind not in found(record, "Work")


@pytest.mark.parametrize(("halted_at", "resumed_at", "is_wrong"), [(5, 15, True), (5, 8, False), (10.1, 15, False)])
def test_g10_an_order_is_sent_during_a_halt(record, account, halted_at, resumed_at, is_wrong):
    account.commands += [command(halted_at, "halt"), command(resumed_at, "resume")]
    assert ("the account was halted" in found(record, "G10")) == is_wrong


def test_g10_an_order_is_audited_only_after_it_was_sent(record, account):
    account.audit[1] = changed(account.audit[1], {"time": iso(11.3)})
    assert "before the audit trail had it" in found(record, "G10")


@pytest.mark.parametrize(
    ("at", "changes", "problem"),
    [
        (57, {"net_deposits": 0, "pl": 2010, "return_pct": 2.01}, "never had deposits of 0"),
        (57, {"end_equity": 103_000, "pl": 1000, "return_pct": 1}, "with an equity of 103000"),
        (57, {"pl": 11}, "not the change in equity less the deposits"),
        (57, {"return_pct": 2.01}, "is no return of"),
        (57, {"return_pct": 0}, "is no return of"),
        (57, {"return_pct": 0.02}, "is no return of"),
        (57, {"pl": None}, "null with no warning"),
        (58, {"trades": [APPROVED]}, "skips a trade"),
        (58, {"trades": [BOUGHT]}, "lacks the newest trades"),
        (58, {"trades": [APPROVED, APPROVED, BOUGHT]}, "lists a trade twice"),
        (58, {"trades": [APPROVED | {"price": 99}, BOUGHT]}, "no such trade"),
        (59, {"net_deposits": 0}, "are not the ledger's"),
        (59, {"trades": []}, "are not the ledger's"),
    ],
)
def test_g11_the_history_is_wrong(record, account, at, changes, problem):
    change_answer(account, at, changes)
    assert problem in found(record, "G11")


@pytest.mark.parametrize(
    ("part", "changes", "problem"),
    [
        ("account", {"balance": 1}, "do not add up to the cash"),
        ("positions", {"positions": []}, "do not add up to the positions"),
        ("bucket", {"account.balance": 1}, "buckets: the cash is 1"),
        ("bucket", {"stock_positions": []}, "buckets: the positions differ"),
        ("bucket", {"recent_trades": []}, "buckets: the recent trades differ"),
        ("bucket", {"pending_trades": [WORKING]}, "buckets: the working orders differ"),
        ("bucket", {"freshness.verified": False}, "buckets: the snapshot is not verified"),
        ("statuses", {"account.balance": 1}, "reads: the cash is 1"),
        ("trades", {"trades": [APPROVED]}, "the 1 trades of list_trades are not the ledger's 2"),
        ("history", {"net_deposits": None}, "net_deposits is None"),
        ("history", {"pl": None}, "no profit since the opening"),
        ("history", {"warnings": [{"code": "gap", "message": "A hole."}]}, "still warns"),
    ],
)
def test_the_end_state_differs_from_the_ledger(record, account, part, changes, problem):
    text = getattr(account.ending, part)
    setattr(account.ending, part, [changed(text[0], changes)] if isinstance(text, list) else changed(text, changes))
    assert problem in found(record, "End")


@pytest.mark.parametrize(("action", "problem"), [("outcome", "has the fills []"), ("sent", "lacks its plan or its")])
def test_the_audit_trail_lacks_a_line(record, account, action, problem):
    account.audit = [line for line in account.audit if json.loads(line)["action"] != action]
    assert problem in found(record, "End")


@pytest.mark.parametrize(
    ("changes", "problem"),
    [({"cash": 0}, "count 102000 in cash"), ({"shares": {}}, "other positions"), ({"unsettled": ["x"]}, "how x ended")],
)
def test_the_agents_books_differ_from_the_ledger(record, account, changes, problem):
    account.books = replace(account.books, **changes)
    assert problem in found(record, "End")


def test_memory_grows_by_a_megabyte_a_minute(record):
    [life] = record.lives
    life.memory = [(at, size + 2**20 * (at - START) / 60) for at, size in life.memory]
    assert "it grew by" in found(record, "Memory")


def test_no_life_is_long_enough_to_show_a_leak(record):
    [life] = record.lives
    record.lives = [replace(life, memory=life.memory[start : start + 40]) for start in (0, 40, 80)]
    assert "its longest life was only 390 s" in found(record, "Memory")


def test_a_log_has_a_traceback(record):
    record.logs["worker-1"] += "Traceback (most recent call last):"
    assert "1 tracebacks" in found(record, "Logs")


@pytest.mark.parametrize("changes", [*({kind: 1} for kind in LEAST_IN_A_MINUTE), {"failed reads": 10_000}], ids=str)
def test_the_agents_get_too_little_done(record, changes):
    findings = Findings()
    findings.work = Counter({kind: rate * MINUTES for kind, rate in LEAST_IN_A_MINUTE.items()} | changes)
    check_work(findings, record)
    assert len(findings.violations["Work"]) == 1
