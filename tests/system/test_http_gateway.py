import asyncio
import json
import time

import httpx
import pytest

from tests.harness.agent import exact, held, http_agent
from tests.harness.platform import ACCOUNT, TOKEN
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
