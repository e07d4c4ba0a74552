import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys

import nats
import pytest

from foliocast.recordings.lines import MAX_LINE_LENGTH
from tests.harness.agent import exact, held, stdio_agent
from tests.harness.processes import FOLIOCAST, ROOT, clean_environ, run
from tests.harness.waiting import until

DAY = ROOT / "examples" / "recordings" / "ordinary-day.jsonl"


def line(type, *, envelope=None, **data):
    return json.dumps({"type": type, "data": data, **(envelope or {})}).encode()


def price(price, **envelope):
    return line("price.changed", envelope=envelope, symbol="SPY", price=price)


def buy(quantity=10, **envelope):
    return line("trade.executed", envelope=envelope, symbol="SPY", side="buy", quantity=quantity, price=500)


def timeless(snapshot):
    return {name: part for name, part in snapshot.items() if name != "freshness"}


class Box:
    def __init__(self, process):
        self.process = process

    async def read(self):
        return exact(await self.process.stdout.readline())

    async def send(self, text):
        self.process.stdin.write(text + b"\n")
        return await self.read()


@pytest.fixture
def environ(tmp_path):
    """Its temporary folder shows what a sandbox leaves behind."""
    (tmp_path / "tmp").mkdir()
    return clean_environ(tmp_path / "home", TMPDIR=tmp_path / "tmp")


@contextlib.asynccontextmanager
async def started(environ, *command):
    process = await asyncio.create_subprocess_exec(*command or (FOLIOCAST, "sandbox"), env=environ, stdin=-1, stdout=-1)
    try:
        box = Box(process)
        box.ready = await box.read()
        yield box
    finally:
        process.stdin.close()
        await process.wait()


async def answers(environ, *lines, file=()):
    result = await run("sandbox", *file, environ=environ, stdin=b"\n".join(lines))
    assert (result.returncode, result.stderr) == (0, "")
    return [exact(answer) for answer in result.stdout.splitlines()]


def leftovers(environ):
    listing = subprocess.run(["ps", "-Aww", "-o", "args"], capture_output=True, text=True, check=True).stdout
    return [process for process in listing.splitlines() if environ["TMPDIR"] in process] + os.listdir(environ["TMPDIR"])  # noqa: PTH208


async def test_each_answer_is_in_the_bucket_and_derived_fills_are_announced(environ):
    async with started(environ) as box:
        assert box.ready["tokens"] == {"paper-001": box.ready["env"]["TRADING_TOKEN"]}
        connection = await nats.connect(box.ready["env"]["NATS_URL"])
        bucket = await connection.jetstream().key_value("foliocast_snapshots")
        assert exact((await bucket.get("paper-001")).value)["account"]["balance"] == 100_000
        stop = line("trade.working", trade_id="stop", symbol="SPY", side="sell", quantity=10, stop_price=480)
        for text, equity in (buy(), 100_000), (price(510), 100_100), (stop, 100_100), (price(450), 99_500):
            answer = await box.send(text)
            assert answer["summary"]["equity"] == equity
            assert answer["freshness"]["verified"] is True
            assert exact((await bucket.get("paper-001")).value) == answer
        last = await connection.jetstream().get_last_msg("foliocast_trades", "foliocast.trades.paper-001")
        await connection.close()
    assert exact(last.data)["id"] == "stop:executed"
    assert leftovers(environ) == []


async def test_an_agent_trades_at_the_prices_that_were_set_whatever_its_own_settings_name(environ, tmp_path):
    own = {
        "FOLIOCAST_NAMESPACE": "mine",
        "NATS_CREDS": str(tmp_path / "missing.creds"),
        "FOLIOCAST_CONFIG": str(tmp_path / "missing.toml"),
    }
    async with started(environ) as box, stdio_agent(environ | own | box.ready["env"]) as agent:
        await box.send(price(500, time="2026-05-26T10:00:00-04:00"))
        assert (await agent.call("get_quote", symbols="SPY"))["last"] == 500
        assert (await agent.trade("buy", 10))["executed_price"] == 500
        assert (await agent.trade("buy", 5, limit_price=490))["status"] == "working"
        assert held(await box.send(price(489))) == 15
        assert (await agent.call("get_quote", symbols="SPY"))["last"] == 489
        status = await agent.status()
        assert (held(status), status["account"]["as_of"]) == (15, "2026-05-26T10:00:00-04:00")
        assert "no price" in (await agent.error("plan_trade", symbol="KO", side="buy", quantity=1))["message"]


LEGS = [{"side": "buy", "option_type": "put", "strike": strike, "expiration": "2099-06-19"} for strike in (5, 6)]
EXPIRED = {"symbol": "SPY", "option_type": "put", "strike": 490, "expiration": "2020-06-19"}
BAD_LINES = {
    b"{": ("invalid_request", "truncated"),
    b"[1]": ("invalid_request", "Expected `object`"),
    b'{"type": "caf\xe9"}': ("invalid_request", "not UTF-8"),
    b"x" * (2 * MAX_LINE_LENGTH + 5): ("invalid_request", "is over"),
    line("price.change"): ("invalid_request", "Did you mean 'price.changed'"),
    price(1, tme="2030-01-01T00:00:00Z"): ("invalid_request", "`tme` is not a known key. Did you mean `time`"),
    price(1, time="2030-01-01"): ("invalid_request", "time"),
    price(1, time="9999-12-31T23:00:00Z"): ("invalid_request", "`time` must be before"),
    line("trade.working", trade_id="x" * 199, symbol="SPY", side="buy", quantity=1, limit_price=1, legs=LEGS): (
        "invalid_request",
        "may have 198 characters",
    ),
    price(1, subject=["a"]): ("invalid_request", "subject"),
    price(1, subject="paper-01"): ("rejected", "Did you mean 'paper-001'"),
    price(1, id="first"): ("rejected", "another event with the id"),
    price(1, time="2020-01-01T00:00:00Z"): ("rejected", "cannot go back"),
    buy(1000, time="2099-01-01T00:00:00Z"): ("rejected", "Insufficient"),
    line("trade.executed", side="sell_short", quantity=1, price=5, **EXPIRED): ("rejected", "has expired"),
    line("price.changed", price=5, **EXPIRED): ("rejected", "has expired"),
    line("trade.executed", trade_id="first", symbol="KO", side="buy", quantity=1, price=1): (
        "rejected",
        "another order",
    ),
    line("trade.working", trade_id="first", symbol="SPY", side="buy", quantity=1, limit_price=1): (
        "rejected",
        "another order",
    ),
    line("account.opened", balance=5): ("rejected", "first line"),
}


async def test_a_bad_line_gets_its_cause_and_changes_nothing(environ):
    _, before, *errors, after = await answers(environ, buy(id="first"), *BAD_LINES, b"", buy(id="first"))
    for answer, (code, cause) in zip(errors, BAD_LINES.values(), strict=True):
        assert answer["error"]["code"] == code
        assert cause in answer["error"]["message"]
    assert timeless(after) == timeless(before)
    assert after["freshness"]["event_seq"] == before["freshness"]["event_seq"]


async def test_an_extreme_line_is_applied_and_ends_nothing(environ):
    never = "9999-12-31T23:59:59.999999Z"
    _, *snapshots = await answers(
        environ,
        price(1, time="0001-01-01T00:00:00Z"),
        line("trade.working", symbol="KO", side="buy", quantity=1, limit_price=1, expires_at=never),
        line("account.changed", reason="x" * (MAX_LINE_LENGTH - 100)),
    )
    assert [len(snapshot["pending_trades"]) for snapshot in snapshots] == [0, 1, 1]


async def test_it_goes_on_after_a_line_that_leaves_an_account_with_no_snapshot(environ):
    """The position's value has too many digits to be kept to the cent."""
    many = 10**12 - 1
    call = {"symbol": "SPY", "option_type": "call", "strike": 500, "expiration": "2099-06-19"}
    async with started(environ) as box:
        for _ in range(2):
            await box.send(line("trade.executed", **call, side="buy", quantity=many, price=1e-14))
        refusal = await box.send(line("price.changed", **call, price=many))
        assert "The line was applied" in refusal["error"]["message"]
        [position] = (await box.send(line("price.changed", **call, price=1)))["option_positions"]
        assert position["quantity"] == 2 * many


async def test_a_file_is_played_first_and_a_new_account_has_a_token_and_prices_of_its_own(environ):
    opened = line("account.opened", envelope={"subject": "b"}, balance=9000)
    ready, first, new, _, other = await answers(
        environ, price(600), opened, buy(subject="b"), line("account.changed", envelope={"subject": "b"}), file=[DAY]
    )
    assert (held(first), first["account"]["as_of"]) == (25, "2026-05-26T15:55:30-04:00")
    assert new["token"] not in ready["tokens"].values()
    assert (other["summary"]["equity"], other["account"]["as_of"]) == (9000, first["account"]["as_of"])


async def test_a_recording_on_standard_input_ends_as_its_replay_does_however_it_was_saved(environ):
    *_, last = await answers(environ, b"\xef\xbb\xbf" + DAY.read_bytes().replace(b"\n", b"\r\n\r\n"))
    replayed = await run("replay", DAY, "--json", environ=environ)
    assert timeless(last) == timeless(exact(replayed.stdout))


async def test_a_snapshot_is_verified_after_a_line_has_replaced_a_fill(environ):
    order = line("trade.working", trade_id="o", symbol="SPY", side="buy", quantity=10, limit_price=500)
    fill = line("trade.executed", trade_id="f", order_id="o", symbol="SPY", side="buy", quantity=10, price=500)
    *_, last = await answers(environ, order, price(490), fill)
    assert (last["account"]["balance"], last["freshness"]["verified"]) == (95_000, True)


async def test_a_lenient_line_passes_over_what_a_replay_only_warns_of(environ):
    _, bought, unknown = await answers(environ, buy(desk="x", lenient=True), line("rang", envelope={"lenient": True}))
    assert held(bought) == held(unknown) == 10


async def test_a_broken_file_ends_it_before_it_is_ready(environ, tmp_path):
    (tmp_path / "day.jsonl").write_text("{}")
    result = await run("sandbox", tmp_path / "day.jsonl", environ=environ)
    assert (result.returncode, result.stdout, leftovers(environ)) == (1, "", [])
    assert "day.jsonl, line 1" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
async def test_a_signal_leaves_nothing(environ, number):
    async with started(environ) as box:
        assert leftovers(environ)
        box.process.send_signal(number)
        await until(lambda: not leftovers(environ))


async def test_killing_its_parent_leaves_nothing_though_its_input_stays_open(environ):
    parent = (sys.executable, "-c", f"import subprocess; subprocess.run([{FOLIOCAST!r}, 'sandbox'])")
    read_end, write_end = os.pipe()
    process = await asyncio.create_subprocess_exec(*parent, env=environ, stdin=read_end, stdout=-1)
    try:
        assert b"tokens" in await process.stdout.readline()
        process.kill()
        assert await process.stdout.read() == b""
        assert leftovers(environ) == []
    finally:
        os.close(read_end)
        os.close(write_end)
        await process.wait()
