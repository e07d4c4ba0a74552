import asyncio
import contextlib
import json
import resource
import socket
import time

import httpx
import pytest

from foliocast.settings import read_settings
from foliocast.stack.folder import StackFolder
from tests.harness.agent import exact, held, http_agent
from tests.harness.platform import ACCOUNT, TOKEN
from tests.harness.processes import FOLIOCAST, Process, free_port, run
from tests.harness.waiting import until

URI = "portfolio://status"
STATUS = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "portfolio_status"}}


async def post(url, token=TOKEN, body=STATUS, **headers):
    headers = {"Accept": "application/json, text/event-stream", "Authorization": f"Bearer {token}".strip(), **headers}
    async with httpx.AsyncClient(trust_env=False) as http:
        return await http.post(url, json=body, headers=headers)


async def collect(changes, heard):
    async for change in changes:
        heard.append(change)


async def test_with_interleaved_requests_each_token_sees_only_its_own_account(rig):
    rig.with_accounts({ACCOUNT: TOKEN, "second": "second-token"})
    await rig.worker()
    url = await rig.http_gateway()

    async def keep_trading(agent, account_id, symbol):
        for shares in range(1, 6):
            await agent.trade(symbol=symbol)
            status = await agent.status()
            page = await agent.call("list_positions")
            resource = exact((await agent.client.read_resource(URI)).contents[0].text)
            assert status["account"]["account_id"] == resource["account"]["account_id"] == account_id
            for answer in status, page, resource:
                assert [(p["symbol"], p["quantity"]) for p in answer["stock_positions"]] == [(symbol, shares)]

    async with http_agent(url, TOKEN) as first, http_agent(url, "second-token") as second:
        await asyncio.gather(keep_trading(first, ACCOUNT, "KO"), keep_trading(second, "second", "F"))
        theirs = (await first.plan())["trade_id"]
        assert (await second.error("execute_trade", trade_id=theirs, action="confirm"))["code"] == "rejected"
        await first.status()
        heard = {ACCOUNT: [], "second": []}
        async with (
            first.client.listen(resource_subscriptions=[URI]) as one,
            second.client.listen(resource_subscriptions=[URI]) as two,
        ):
            tasks = [asyncio.create_task(collect(*pair)) for pair in zip((one, two), heard.values(), strict=True)]
            for account_id, counts in (ACCOUNT, [1, 0]), (ACCOUNT, [2, 0]), ("second", [2, 1]), (ACCOUNT, [3, 1]):
                await rig.announce(account_id)
                await until(lambda: list(map(len, heard.values())) == counts)  # noqa: B023
            for task in tasks:
                task.cancel()


async def test_a_revoked_token_loses_its_calls_and_its_notifications_within_60_s(rig):
    await rig.worker()
    url = await rig.http_gateway()
    async with http_agent(url, TOKEN) as agent, agent.client.listen(resource_subscriptions=[URI]) as changes:
        await agent.status()
        rig.platform.revoke()
        revoked_at = time.monotonic()
        await asyncio.wait_for(collect(changes, []), 60)
    assert (await post(url)).status_code == 401
    print(f"stopped after {time.monotonic() - revoked_at:.0f} s")


@pytest.mark.parametrize("uris", [[URI], []], ids=["to the resource", "to nothing"])
async def test_on_sigterm_a_gateway_ends_its_listeners_streams_and_exits_cleanly(rig, uris):
    await rig.worker()
    address = f"127.0.0.1:{free_port()}"
    gateway = rig.spawn(FOLIOCAST, "gateway", "--http", address)
    await until(lambda: "The gateway is at" in gateway.log, 60)
    async with (
        http_agent(f"http://{address}/mcp", TOKEN) as agent,
        agent.client.listen(resource_subscriptions=uris) as changes,
    ):
        assert await gateway.terminate() == 0
        assert "graceful shutdown" not in gateway.log
        assert "Traceback" not in gateway.log
        await asyncio.wait_for(collect(changes, []), 30)  # a stream that was cut raises


async def test_any_gateway_takes_any_request_and_a_token_that_no_worker_holds_is_served_direct(rig):
    await rig.worker()
    rig.platform.open_account("guest", "guest-token")
    rig.platform.fill("buy", 2, account_id="guest")
    for url in await asyncio.gather(rig.http_gateway(TRADING_TOKEN=""), rig.http_gateway()):
        for token, source, shares in (TOKEN, "snapshot", 0), ("guest-token", "direct", 2):
            response = await post(url, token)
            answer = json.loads(response.json()["result"]["content"][0]["text"])
            assert answer["freshness"]["source"] == source
            assert held(answer) == shares
            assert response.headers.get("mcp-session-id") is None


async def test_what_is_turned_away_at_the_door(rig):
    url = await rig.http_gateway(FOLIOCAST_ALLOWED_HOSTS="mcp.example.com")
    for token in "", "wrong", TOKEN.upper():
        response = await post(url, token)
        assert response.status_code == 401
        assert response.headers["www-authenticate"] == "Bearer"
        assert response.json()["error"]["code"] == "unauthorized"
    rig.platform.requests.clear()
    assert (await post(url, Host="evil.example")).status_code == 421
    assert (await post(url, Origin="https://evil.example")).status_code == 403
    assert (await post(url, Origin="null")).status_code == 403
    assert rig.platform.requests == []
    assert (await post(url, Host="mcp.example.com", Origin="https://mcp.example.com")).status_code == 200
    assert (await post(url, body=STATUS | {"padding": "x" * 2**20})).status_code == 413


@pytest.mark.parametrize("problem", ["same token", "taken port"])
async def test_a_gateway_that_cannot_start_says_why(rig, problem):
    if problem == "same token":
        rig.with_accounts({"a": "first", "b": "first"})
    result = await rig.run("gateway", "--http", f"127.0.0.1:{rig.platform.port}")
    status, reason = (2, "the same token") if problem == "same token" else (1, "Cannot listen on")
    assert result.returncode == status
    assert reason in result.stderr


async def test_more_silent_connections_than_file_handles_stop_no_read_stream_or_probe(rig):
    await rig.worker()
    await rig.settled()
    ports = [free_port(), free_port()]
    handles = 128
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 3 * handles, "this test needs a higher `ulimit -n`"
    command = [FOLIOCAST, "gateway", "--http", f"127.0.0.1:{ports[0]}", "--metrics", f"127.0.0.1:{ports[1]}"]
    gateway = rig.spawn("sh", "-c", f'ulimit -n {handles} && exec "$@"', "sh", *command)
    await until(lambda: "The gateway is at" in gateway.log, 60)
    url = f"http://127.0.0.1:{ports[0]}/mcp"

    async def status_of(request):
        with contextlib.suppress(httpx.TransportError):
            return (await request).status_code

    async with http_agent(url, TOKEN) as agent, agent.client.listen(resource_subscriptions=[URI]) as changes:
        for port in ports * (handles + 10):
            rig.stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        read = await status_of(post(url))
        async with httpx.AsyncClient(trust_env=False) as http:
            probe = await status_of(http.get(f"http://127.0.0.1:{ports[1]}/healthz"))
        await rig.announce()
        change = await anext(aiter(changes))
    assert read == 200
    assert probe == 200
    assert change.uri == URI


async def test_a_listener_resumes_on_the_stack_that_follows_foliocast_down(newcomer, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    gateway = Process([FOLIOCAST, "gateway", "--http", address], tmp_path / "gateway.log", newcomer).start()
    folder = StackFolder.of(read_settings(newcomer))
    heard = []
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(gateway.kill)
        await until(lambda: "The gateway is at" in gateway.log, 60)
        token = folder.state().variables["TRADING_TOKEN"]
        agent = await stack.enter_async_context(http_agent(f"http://{address}/mcp", token))
        changes = await stack.enter_async_context(agent.client.listen(resource_subscriptions=[URI]))
        stack.callback(asyncio.create_task(collect(changes, heard)).cancel)

        async def hears_of_a_plan(plan):
            heard.clear()
            await plan()
            with contextlib.suppress(AssertionError):
                await until(lambda: heard, 30)
            return bool(heard)

        async def plan_without_the_gateway():
            variables = folder.state().variables
            async with httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http:
                order = {"symbol": "KO", "side": "buy", "quantity": 1}
                await http.post(variables["TRADING_API_URL"] + "/api/v1/trading/trades", json=order)

        await run("down", environ=newcomer)
        after_a_call = await hears_of_a_plan(agent.plan)

        # This time another client starts the stack, at another address, and the gateway gets no call.
        old_port = folder.state().ports["nats"]
        await run("down", environ=newcomer)
        stack.enter_context(socket.create_server(("127.0.0.1", old_port)))
        await run("status", environ=newcomer)
        after_a_move = await hears_of_a_plan(plan_without_the_gateway)
    assert after_a_call
    assert after_a_move
