"""Real workers and gateways on each broker's stand-in."""

import asyncio
import json
import re
import stat
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.harness.agent import exact, held, http_agent
from tests.harness.alpaca import AlpacaStandIn
from tests.harness.local_gateway import local_agent
from tests.harness.processes import FOLIOCAST, run
from tests.harness.schwab import SchwabStandIn
from tests.harness.waiting import until

only_schwab = pytest.mark.parametrize("broker", [SchwabStandIn], indirect=True)


@pytest.fixture(params=[AlpacaStandIn, SchwabStandIn])
async def broker(request, rig, tmp_path):
    async with request.param(tmp_path).running() as broker:
        rig.variables |= {
            **broker.variables,
            "FOLIOCAST_BACKEND": broker.name,
            "TRADING_API_URL": "",
            "TRADING_TOKEN": "",
        }
        yield broker


async def test_fills_reach_the_bucket_with_no_read_through_a_drop_and_a_takeover(rig, broker):
    traffic = []

    async def overhear(message):
        traffic.append(f"{message.subject} {message.headers} {message.data}")

    await rig.nats.subscribe(">", cb=overhear)
    first = await rig.worker_process()
    await until(lambda: broker.sockets)
    second = await rig.worker_process()
    for shares in 1, 2:
        await broker.fill(1, "partial_fill")
        await rig.shows(shares, broker.account_id, timeout=2.5)  # sooner than the second announcement
    assert broker.connections == 1

    async def announced_again():
        return (await rig.nats.jetstream().stream_info("foliocast_trades")).state.messages == 4

    await until(announced_again)
    await rig.acknowledged()
    broker.streaming = False
    await broker.drop_streams()
    await broker.fill(3)
    broker.streaming = True
    await rig.shows(5, broker.account_id)

    first.kill()
    await until(lambda: broker.connections == 3)
    await broker.fill(1)
    await rig.shows(6, broker.account_id)
    assert {request.method for request in broker.requests} == {"GET"}
    everything = " ".join([*traffic, first.log, second.log])
    assert "Traceback" not in everything
    assert not any(secret in everything for secret in broker.secrets)


async def test_with_a_dead_stream_the_ttl_holds_and_the_gateway_is_read_only(rig, broker):
    broker.streaming = False
    await rig.worker(CACHE_TTL_PORTFOLIO=0)
    async with local_agent(rig.environ()) as agent:
        await broker.fill(2)
        assert held(await agent.reads_from("snapshot")) == 2
        assert (await agent.call("get_quote", symbols="SPY"))["source"] == broker.name
        assert "plan_trade" not in [tool.name for tool in (await agent.client.list_tools()).tools]
        assert (await agent.error("plan_trade", symbol="SPY", side="buy", quantity=1))["code"] == "unsupported"


async def test_over_http_the_operator_s_secret_selects_the_account_beside_a_platform_s(rig, broker):
    assert "needs a secret of your choosing" in (await rig.run("gateway", "--http", "127.0.0.1:0")).stderr
    rig.with_accounts({"desk": "desk-token"})
    key = next(iter(broker.variables))
    with rig.variables["FOLIOCAST_CONFIG"].open("a") as file:
        file.write(f'[[account]]\nbackend = "{broker.name}"\ntoken_env = "CHOSEN"\nvariables.{key} = "OTHER_NAME"\n')
    url = await rig.http_gateway(CHOSEN="my-secret", OTHER_NAME=broker.variables[key], **{key: "not-this-one"})
    for token, account_id, tools in ("my-secret", broker.account_id, 7), ("desk-token", "desk", 9):
        async with http_agent(url, token) as agent:
            assert (await agent.status())["account"]["account_id"] == account_id
            assert len((await agent.client.list_tools()).tools) == tools


async def status_from_a_worker(environ):
    """On a busy machine a new worker can be silent for so long that the first read is direct."""

    async def status_unless_direct():
        answer = exact((await run("status", "--json", environ=environ)).stdout)
        return answer["freshness"]["source"] == "snapshot" and answer

    return await until(status_unless_direct, 90)


async def test_the_embedded_stack_serves_a_broker_s_account_and_its_prices_apart(newcomer, broker):
    for setting, account_id in ("FOLIOCAST_BACKEND", broker.account_id), ("FOLIOCAST_PRICES", "paper-001"):
        answer = await status_from_a_worker(newcomer | broker.variables | {setting: broker.name})
        assert answer["account"]["account_id"] == account_id
        assert answer["summary"]["warnings"] == []
        missing = await run("status", environ=newcomer | {setting: broker.name})
        assert missing.returncode == 2
        assert f"{next(iter(broker.variables))} must be set" in missing.stderr
    assert (await run("down", environ=newcomer)).stdout == "Stopped 2 stacks.\n"


@only_schwab
async def test_doctor_warns_a_day_before_the_login_ends_and_a_worker_picks_up_a_new_one(rig, broker):
    broker.log_in(days_ago=6.5)
    await rig.worker(SCHWAB_STREAM=0)
    assert re.search(
        "warn +login +The Schwab login expires at .* `foliocast login schwab`", (await rig.run("doctor")).stdout
    )
    broker.access = broker.refresh = "the seven days are up"
    error = (await rig.refresh(b'{"max_age_s": 0}', broker.account_id))["error"]
    assert error["code"] == "unauthorized"
    assert "foliocast login schwab" in error["message"]
    broker.log_in()

    async def account():
        """A request may still get the error of a try that began before the login."""
        return (await rig.refresh(b'{"max_age_s": 0}', broker.account_id)).get("account")

    assert (await until(account))["balance"] == 10_000
    assert broker.connections == 0


@only_schwab
@pytest.mark.parametrize("own_state", [True, False])
async def test_logging_in(rig, broker, own_state):
    broker.token_file.unlink()
    environ = rig.environ(SCHWAB_CALLBACK_URL="https://127.0.0.1:8182/", BROWSER="true")
    login = await asyncio.create_subprocess_exec(FOLIOCAST, "login", "schwab", env=environ, stdin=-1, stdout=-1)
    url = urlsplit((await login.stdout.readuntil(b"Paste")).decode().split()[5])
    query = parse_qs(url.query)
    assert url.path == "/v1/oauth/authorize"
    assert query["redirect_uri"] == ["https://127.0.0.1:8182/"]
    state = query["state"][0] if own_state else "x"
    await login.communicate(f"https://127.0.0.1:8182/?code=C0.code%40&state={state}\n".encode())
    assert login.returncode == (0 if own_state else 1)
    assert broker.token_file.exists() == own_state
    if own_state:
        assert stat.S_IMODE(broker.token_file.stat().st_mode) == 0o600
        assert list(json.loads(broker.token_file.read_text())) == ["creation_timestamp", "token"]
        assert (await rig.run("status")).returncode == 0
