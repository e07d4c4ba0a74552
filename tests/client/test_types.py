"""What a type checker tells the author of a test."""

import re
import subprocess
import sys

from tests.harness.user_programs import CLIENT

USER_CODE = """
from typing import assert_type
from foliocast_client import Snapshot
from foliocast_client.testing import OptionFields, SandboxAccount, wait_until

PUT: OptionFields = {"option_type": "put", "strike": 490, "expiration": "2026-06-18"}

async def use(account: SandboxAccount, maybe: Snapshot | None) -> None:
    async def later() -> Snapshot | None:
        return maybe

    assert_type(await wait_until(lambda: maybe), Snapshot)
    assert_type(await wait_until(later), Snapshot)
    assert_type(await wait_until(account.snapshot), Snapshot)
    account.open(positions=[{"symbol": "KO", "quantity": 1, "avg_price": 60}])
    account.set_price("SPY", 5, iv=0.2, time="2026-05-26T10:00:00Z", **PUT)
    account.trade("SPY", "sell_short", 1, 5, **PUT)
    account.place_order("SPY", "buy", 1, stop_price=3, time_in_force="gtc", **PUT)
    account.move_cash(1, "dividend")
    account.place_order("SPY", "buy", 1, limt_price=3)  # wrong
    account.trade("SPY", "hold", 1, 2)  # wrong
    account.trade("SPY", "buy", 1, 2, iv=0.2)  # wrong
    account.move_cash(1, "divident")  # wrong
    account.open(positions=[{"symbol": "KO", "quantity": 1}])  # wrong
"""


def test_mypy_finds_the_slips_and_nothing_else(tmp_path):
    (tmp_path / "mine.py").write_text(USER_CODE)
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nmypy_path = {CLIENT}\nfollow_imports = silent")
    result = subprocess.run([sys.executable, "-m", "mypy", "mine.py"], cwd=tmp_path, capture_output=True, text=True)
    found = {int(number) for number in re.findall(r"mine\.py:(\d+): error", result.stdout)}
    wrong = {number for number, line in enumerate(USER_CODE.splitlines(), start=1) if line.endswith("# wrong")}
    assert found == wrong, result.stdout + result.stderr
