import ast
from pathlib import Path

import pytest

from portfolio import reader
from schemas.rules import freshness
from tests.simulation import checker
from tests.simulation.ports import StorePort
from tests.simulation.scenario import simulate
from worker.peers import Peers
from worker.rebuild import builder, fallback
from worker.rebuild.budget import RateBudget


@pytest.mark.parametrize("first", range(1, 301, 50))
def test_the_guarantees_hold(first):
    records = [simulate(seed) for seed in range(first, first + 50)]
    assert sum(len(record.reads) for record in records) > 200


@pytest.mark.parametrize("seed", [1765, 1845, 2833, 3975, 5783])
def test_rare_interleavings(seed):
    """Fees hidden by trades that cancel out, and a worker that dies while its reader waits for the budget."""
    assert simulate(seed).writes


@pytest.mark.parametrize("seed", [3967, 4727, 5212, 8639, 7643, 8404, 9875])
def test_rare_faults_after_the_clocks_were_set_back(seed):
    """The stream is then lost, or the step falls between a lease's read and its write, or an old error lingers."""
    assert simulate(seed).writes


def test_a_seed_repeats_its_run():
    assert simulate(7) == simulate(7) != simulate(8)


def test_the_checker_imports_nothing_of_the_product():
    nodes = list(ast.walk(ast.parse(Path(checker.__file__).read_text())))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    assert modules == {"json", "bisect", "dataclasses", "datetime", "decimal"}


def without_compare_and_set(monkeypatch):
    def write(self, snapshot, revision):
        return self.ask(lambda: self.nats.swap("snapshot", snapshot, self.nats.buckets["snapshot"].revision))

    monkeypatch.setattr(StorePort, "write", write)


def without_the_covering_check(monkeypatch):
    for module in freshness, reader:
        monkeypatch.setattr(module, "covers", lambda *_: True)


def without_verifying(monkeypatch):
    monkeypatch.setattr(builder, "adds_up", lambda *_: True)


def without_comparing_histories(monkeypatch):
    monkeypatch.setattr(builder, "no_trade_between", lambda *_: True)


def without_handovers(monkeypatch):
    async def hand_over(*_, **__):
        pass

    monkeypatch.setattr(Peers, "hand_over", hand_over)


def without_peers_standing_in(monkeypatch):
    monkeypatch.setattr(fallback, "PERHAPS_ONLY_HERE", ())


def without_the_budget(monkeypatch):
    monkeypatch.setattr(RateBudget, "wait", lambda *_, **__: 0)


@pytest.mark.parametrize(
    ("remove", "guarantee"),
    [
        (without_compare_and_set, "G3"),
        (without_the_covering_check, "G1"),
        (without_verifying, "G5"),
        (without_comparing_histories, "G5"),
        (without_handovers, "G6"),
        (without_peers_standing_in, "G6"),
        (without_the_budget, "G7"),
    ],
)
def test_the_simulation_notices_when_a_safeguard_is_removed(monkeypatch, remove, guarantee):
    remove(monkeypatch)
    with pytest.raises(AssertionError, match=rf"{guarantee}: .* python -m tests.simulation \d+") as violation:
        list(map(simulate, range(1, 301)))
    print(violation.value)
