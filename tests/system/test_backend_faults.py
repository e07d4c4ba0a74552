"""Backends that fail, limit, lose a reply or die."""

import asyncio
import contextlib
import json
import time

import httpx
import pytest

from paper_backend import accounts, database
from tests.harness.agent import held
from tests.harness.local_gateway import local_agent
from tests.harness.platform import TOKEN, reply
from tests.harness.processes import FOLIOCAST, free_port, listening
from tests.harness.waiting import until


async def test_one_failing_call_gives_the_right_error_in_time_and_the_last_good_snapshot_stays(rig):
    rig.variables["FOLIOCAST_TIMEOUT"] = 3
    worker = await rig.worker_process()
    faults = [
        (rig.platform.answering(reply({"detail": f"boom {TOKEN}"}, 500), "/positions"), "backend_unavailable"),
        (rig.platform.answering(reply("<html>Maintenance</html>"), "/history"), "bad_backend_reply"),
        (rig.platform.answering(reply({"error": "no"}), "/positions/options"), "bad_backend_reply"),
        (rig.platform.holding("/trades/pending"), "backend_unavailable"),
    ]
    async with rig.agent_process(options={"read_timeout_seconds": 4}) as agent:
        await until(lambda: agent.reads_from("snapshot"))
        for shares, (fault, code) in enumerate(faults, 1):
            good = await rig.shows(shares - 1)
            with fault:
                rig.platform.fill()
                await rig.announce()
                assert (await agent.error())["code"] == code
                assert await rig.stored() == good
            await rig.shows(shares)
            assert held(await agent.reads_from("snapshot")) == shares
    assert TOKEN not in worker.log + (rig.folder / "gateway.log").read_text()


async def test_stale_if_error_serves_old_prices_labelled_but_never_a_missing_trade(rig):
    await rig.worker(CACHE_TTL_PORTFOLIO=0)
    await rig.settled()
    async with rig.agent(FOLIOCAST_STALE_IF_ERROR=600) as patient, rig.agent(FOLIOCAST_STALE_IF_ERROR=0.001) as strict:
        with rig.platform.answering(reply({}, 503)):
            assert (await patient.reads_from("stale"))["account"]["balance"] == 100_000
            assert (await strict.error())["code"] == "backend_unavailable"
            await rig.announce()
            assert (await patient.error())["code"] == "backend_unavailable"
        await until(lambda: patient.reads_from("snapshot"))
        with rig.platform.answering(reply({}, 401)):
            assert (await patient.error())["code"] == "unauthorized"


async def test_after_a_429_no_worker_calls_before_retry_after_and_readers_are_told(rig):
    await asyncio.gather(rig.worker_process(), rig.worker_process())
    await rig.settled()
    async with local_agent(rig.environ()) as agent:
        await agent.status()
        rig.platform.requests.clear()
        with rig.platform.answering(reply({}, 429, retry_after=4)):
            await rig.announce()
            first = await agent.error()
        limited_at = rig.platform.requests[0].at
        rig.platform.fill()
        errors = [first]
        answer = await agent.attempt("portfolio_status")
        while "error" in answer:
            errors.append(answer["error"])
            await rig.announce()
            answer = await agent.attempt("portfolio_status")
    assert held(answer) == 1
    assert {error["code"] for error in errors} == {"rate_limited"}
    assert first["retry_after_s"] == 4
    assert errors[-1]["retry_after_s"] == 1
    assert sum(request.at < limited_at + 4 for request in rig.platform.requests) <= 5


def losing_the_reply(platform):
    async def app(scope, receive, send):
        async def headers_only(message):
            if message["type"] == "http.response.start":
                await send(message)

        await platform.app(scope, receive, headers_only)

    return app


async def test_a_confirm_whose_reply_is_lost_is_sent_once_and_reaches_the_bucket(rig):
    await rig.worker_process()
    async with local_agent(rig.environ()) as agent:
        trade_id = (await agent.plan("buy", 5))["trade_id"]
        with rig.platform.answering(losing_the_reply(rig.platform), f"/trades/{trade_id}/confirm"):
            error = await agent.error("execute_trade", trade_id=trade_id, action="confirm")
        assert error["code"] == "outcome_unknown"
        assert "Repeat this execute_trade call" in error["message"]
        assert "recent_trades" in error["message"]
        assert held(await agent.status()) == held(await rig.stored()) == 5
        assert len(rig.platform.calls(f"/trades/{trade_id}/confirm")) == 1
        await agent.call("execute_trade", trade_id=trade_id, action="confirm")
    message = await rig.nats.jetstream().get_msg("foliocast_trades", 3)
    assert json.loads(message.data)["id"] == f"{trade_id}:executed", "the real event was dropped as a duplicate"


async def test_a_confirm_that_lands_after_its_time_out_still_reaches_the_bucket(rig):
    await rig.worker_process()
    async with local_agent(rig.environ(FOLIOCAST_TIMEOUT=2)) as agent:
        await until(lambda: agent.reads_from("snapshot"))
        trade_id = (await agent.plan("buy", 5))["trade_id"]
        with rig.platform.holding(f"/trades/{trade_id}/confirm"):
            error = await agent.error("execute_trade", trade_id=trade_id, action="confirm")
            assert error["code"] == "outcome_unknown"
            assert held(await agent.status()) == 0
        await rig.shows(5)


@pytest.mark.parametrize("then", ["stays", "hangs up"])
async def test_a_confirm_that_the_client_cancels_is_finished_and_announced(rig, then):
    await rig.worker_process()
    gateway = await asyncio.create_subprocess_exec(FOLIOCAST, "gateway", env=rig.environ(), stdin=-1, stdout=-1)
    async with rig.agent() as agent:
        trade_id = (await agent.plan("buy", 5))["trade_id"]

    def send(method, params=None, **fields):
        message = {"jsonrpc": "2.0", "method": method, "params": params or {}, **fields}
        gateway.stdin.write(json.dumps(message).encode() + b"\n")

    client = {"name": "test", "version": "0"}
    send("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}, id=1)
    send("notifications/initialized")
    route = f"/trades/{trade_id}/confirm"
    with rig.platform.holding(route) as waiting:
        send("tools/call", {"name": "execute_trade", "arguments": {"trade_id": trade_id, "action": "confirm"}}, id=2)
        await until(lambda: waiting)
        send("notifications/cancelled", {"requestId": 2})
        send("ping", id=3)
        while json.loads(await gateway.stdout.readline())["id"] != 3:
            pass
        if then == "hangs up":
            gateway.stdin.close()
    await rig.shows(5)
    gateway.stdin.close()
    assert await gateway.wait() == 0
    assert len(rig.platform.calls(route)) == 1


async def test_the_paper_backend_keeps_and_announces_every_trade_that_it_acknowledged_before_it_was_killed(rig):
    with contextlib.closing(database.connect(rig.folder / "home" / "paper.db")) as db:
        accounts.open_account(db, TOKEN, "simulated", time.time())
    port = free_port()
    acknowledged = []
    rig.variables["TRADING_API_URL"] = f"http://127.0.0.1:{port}"
    rig.server.kill()  # so that every event is still in the outbox at the kill
    paper = rig.spawn(FOLIOCAST, "paper", "--listen", f"127.0.0.1:{port}")
    await until(lambda: listening(port))

    async def keep_trading(http):
        with contextlib.suppress(httpx.TransportError):
            while True:
                plan = await http.post("/trades", json={"symbol": "F", "side": "buy", "quantity": 1})
                acknowledged.append((await http.post(f"/trades/{plan.json()['trade_id']}/confirm")).json()["trade_id"])
                if len(acknowledged) == 30:
                    paper.kill()

    base = f"http://127.0.0.1:{port}/api/v1/trading"
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with httpx.AsyncClient(base_url=base, headers=headers, trust_env=False) as http:
        await asyncio.gather(*(keep_trading(http) for _ in range(4)))
        await rig.server.up()
        await until(lambda: rig.nats.is_connected)
        events = await rig.nats.subscribe("foliocast.trades.*")
        await rig.nats.flush()
        paper.start()
        await rig.worker_process()
        await until(lambda: listening(port))
        executed = {trade["trade_id"] for trade in (await http.get("/history?limit=100")).json()["trades"]}
    assert executed >= set(acknowledged)
    unannounced = {f"{trade_id}:executed" for trade_id in executed}
    while unannounced:
        unannounced.discard(json.loads((await events.next_msg(20)).data)["id"])
    await rig.settled(lambda snapshot: held(snapshot, "F") == len(executed))
