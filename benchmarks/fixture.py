"""What the pytest fixture adds to a user's tests, by pytest's own timing of each one's setup, call and teardown."""

import json
from statistics import median

from benchmarks.lab import Result, p99
from tests.harness.user_programs import run_pytest, user_environ

CONFTEST = """
import collections, json, pathlib

seconds = collections.defaultdict(float)

def pytest_runtest_logreport(report):
    seconds[report.nodeid] += report.duration

def pytest_sessionfinish():
    pathlib.Path("seconds.json").write_text(json.dumps(seconds))
"""

TESTS = """
import pytest

@pytest.mark.parametrize("number", range({count}))
def test_opening(foliocast_account, number):
    assert foliocast_account.snapshot().account.balance == 100_000

@pytest.mark.parametrize("number", range({count} // 10))
def test_changes(foliocast_account, number):
    foliocast_account.trade("SPY", "buy", 10, 500)
    foliocast_account.move_cash(1000)
    foliocast_account.advance(days=1)
    assert foliocast_account.set_price("SPY", 490).summary.day_pl == -100

def test_last():
    "The sandbox is stopped in the last test's teardown."
"""


async def pytest_fixture(lab, quick):
    count = 20 if quick else 1000
    (lab.folder / "conftest.py").write_text(CONFTEST)
    (lab.folder / "test_cost.py").write_text(TESTS.format(count=count))
    result = await run_pytest(lab.folder, "--quiet", environ=user_environ(lab.folder / "home"))
    assert result.returncode == 0, result.stdout
    seconds = json.loads((lab.folder / "seconds.json").read_text())
    first, *openings = [taken * 1000 for test, taken in seconds.items() if "test_opening" in test]
    changes = [taken * 1000 for test, taken in seconds.items() if "test_changes" in test]
    yield Result(
        f"The pytest fixture, over {count:,} tests",
        "under 200 ms a test, after the first",
        f"{median(openings):.0f} ms, p99 {p99(openings):.0f} ms; {median(changes):.0f} ms with four changes; "
        f"the first test {first / 1000:.1f} s",
        p99(openings) < 200,
    )
