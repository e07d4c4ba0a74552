import ast
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.orders import checker, mutations, record
from tests.simulation.orders.scenario import VENUES, simulate

SEEDS = range(1, 43)
AT_LEAST = {
    **{f"order: {venue}": 25 for venue in VENUES},
    "order: approved": 10,
    "order: the owner's": 10,
    "order: sent again": 1,
    "order ended: rejected": 2,
    "confirm: executed": 100,
    "confirm: working": 50,
    "confirm: partially_filled": 1,
    "confirm: awaiting_approval": 50,
    "confirm: outcome_unknown": 15,
    "confirm: no answer": 10,
    "confirm refused: FOLIOCAST_MAX_DAILY": 5,
    "confirm refused: Cannot sell": 5,
    "confirm refused: halted": 5,
    "confirm refused: A person refused": 5,
    "cancel: cancelled": 20,
    "request: late": 3,
    "request: reply_lost": 3,
    "request: request_lost": 2,
    "run across midnight": 5,
}


def test_the_guarantees_hold_while_orders_pass_wait_and_are_refused():
    counts = sum((checker.counts(simulate(seed)) for seed in SEEDS), Counter())
    too_rare = {name: counts[name] for name, least in AT_LEAST.items() if counts[name] < least}
    assert not too_rare


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_seed_repeats_its_run(seed):
    assert simulate(seed) == simulate(seed)


def test_the_checker_imports_nothing_of_the_product():
    nodes = [node for module in (checker, record) for node in ast.walk(ast.parse(Path(module.__file__).read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    standard = {"collections", "dataclasses", "datetime", "decimal", "math", "re", "typing", "zoneinfo"}
    assert modules == standard | {record.__name__}


@pytest.mark.parametrize(
    ("remove", "violation", "likely_seed"),
    [
        (mutations.without_reserving_the_days_total, "G10 max_daily", 17),
        (mutations.without_reserving_the_holdings, "G10 holdings", 19),
        (mutations.without_the_second_check, "G10 max_", 14),
        (mutations.without_approval, "G10 approval", 4),
        (mutations.without_voiding_approvals, "G10 approval", 7),
        (mutations.without_halts, "G10 halt", 6),
        (mutations.without_the_position_limit, "G10 max_position_pct", 12),
        (mutations.without_stored_rules, "G10", 4),
        (mutations.without_the_audit_trail, "G10 audit", 1),
        (mutations.without_caution_at_a_broker_without_ids, "G8: .* exists 2 times", 16),
        (mutations.without_doubt_after_a_lost_reply, "G8 answer", 3),
    ],
)
def test_the_simulation_notices_when_a_safeguard_is_removed(monkeypatch, remove, violation, likely_seed):
    """`likely_seed` is tried first, to save time. A change to the gate can move the violation to another seed."""
    remove(monkeypatch)
    with pytest.raises(AssertionError, match=rf"{violation}.* python -m tests.simulation.orders \d+"):
        list(map(simulate, sorted(SEEDS, key=lambda seed: seed != likely_seed)))
