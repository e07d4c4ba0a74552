import asyncio
from datetime import date
from decimal import Decimal

import pytest

from tests.harness.agent import exact

CONTRACT = ["strike", "bid", "ask", "last", "volume", "open_interest", "iv", "delta", "gamma", "theta", "vega", "rho"]


async def test_the_listing_is_small_and_its_annotations_are_honest(rig):
    async with rig.agent() as agent:
        listing = await agent.client.list_tools()
    assert len(listing.model_dump_json(by_alias=True, exclude_none=True).encode()) < 10_000
    hints = {tool.name: tool.annotations for tool in listing.tools if tool.title}
    assert len(hints) == 9
    assert {name for name, hint in hints.items() if not hint.read_only_hint} == {"plan_trade", "execute_trade"}
    assert {name for name, hint in hints.items() if hint.destructive_hint} == {"execute_trade"}
    assert {name for name, hint in hints.items() if not hint.idempotent_hint} == {"plan_trade"}


async def test_a_read_only_gateway_neither_lists_nor_makes_trades(rig):
    async with rig.agent(FOLIOCAST_READ_ONLY=1) as agent:
        assert not any("trade" in tool.name for tool in (await agent.client.list_tools()).tools)
        assert (await agent.error("plan_trade", symbol="SPY", side="buy", quantity=1))["code"] == "unsupported"
        assert (await agent.error("execute_trade", trade_id="t", action="confirm"))["code"] == "unsupported"
    assert rig.platform.requests == []


async def test_quotes_in_each_spelling_cost_one_call_for_each_new_symbol(rig):
    async with rig.agent(CACHE_TTL_QUOTE=600) as agent:
        [one] = {
            str(q): q for q in await asyncio.gather(*(agent.call("get_quote", symbols=" spy") for _ in range(10)))
        }.values()
        spellings = ["spy, ko,F,", ["SPY", "ko", "F"], '["SPY", "KO", "F", "spy"]']
        several = [await agent.call("get_quote", symbols=symbols) for symbols in spellings]
    assert list(one) == ["symbol", "last", "bid", "ask", "volume", "change", "change_pct", "as_of", "source"]
    assert several[0] == several[1] == several[2]
    assert list(several[0]["quotes"]) == ["SPY", "KO", "F"]
    assert several[0]["quotes"]["SPY"] == one
    assert several[0]["as_of"] == one["as_of"]
    assert [request.route for request in rig.platform.requests] == ["/quote/SPY", "/quotes"]


async def test_a_chain_and_the_pulse_are_cached_too(rig):
    async with rig.agent(CACHE_TTL_CHAIN=600, CACHE_TTL_PULSE=600) as agent:
        nearest, _, pulse, _ = await asyncio.gather(
            *[agent.call("option_chain", symbol="spy") for _ in "12"], *[agent.call("market_pulse") for _ in "12"]
        )
        assert len(rig.platform.requests) == 2
        later = await agent.call(
            "option_chain", symbol="SPY", expiration=nearest["available_expirations"][3], strike_count="5"
        )
    [(first, sides)] = nearest["expirations"].items()
    assert first == nearest["available_expirations"][0]
    assert len(sides["calls"]) == 50
    assert len(sides["puts"]) == 50
    [sides] = later["expirations"].values()
    assert [list(contract) for contract in sides["puts"]] == [CONTRACT] * 5
    assert sides["calls"][0]["strike"] < later["underlying_price"] < sides["calls"][-1]["strike"]
    assert "available_expirations" not in later
    assert "fixed rule from simulated quotes" in pulse["summary"]


@pytest.mark.parametrize(
    ("tool", "arguments", "named"),
    [
        ("get_quote", {}, "symbols"),
        ("get_quote", {"symbols": "../account"}, "symbols"),
        ("get_quote", {"symbols": [True]}, "symbols"),
        ("get_quote", {"symbols": "[SPY"}, "symbols"),
        ("get_quote", {"symbols": list("ABCDEFGHIJK")}, "symbols"),
        ("option_chain", {"symbol": "A/../B"}, "symbol"),
        ("option_chain", {"symbol": "SPY", "strike_count": 4}, "strike_count"),
        ("get_quote", {"symbols": "SPY QQQ"}, "symbols"),
        ("list_positions", {"symbols": "[SPY"}, "symbols"),
        ("list_positions", {"pending": "perhaps"}, "pending"),
        ("list_positions", {"offset": -1}, "offset"),
    ],
)
async def test_a_bad_argument_is_named_and_reaches_no_backend(rig, tool, arguments, named):
    async with rig.agent() as agent:
        error = await agent.error(tool, **arguments)
    assert error["code"] == "invalid_request"
    assert error["message"].split()[0] == f"`{named}`"
    assert rig.platform.requests == []


@pytest.mark.parametrize("options", [0, 2000])
async def test_2000_positions_fit_an_answer_with_whole_totals_and_can_all_be_paged(rig, options):
    for number in range(2000 - options):
        rig.platform.fill("buy", 1 + number % 7, f"S{number}", price=1)
    for number in range(options):
        terms = {"option_type": "call", "strike": Decimal(number + 1), "expiration": date(2036, 6, 20)}
        rig.platform.fill("buy", 1, f"S{number % 40}", price="0.01", **terms)
    await rig.worker()
    stored = await rig.settled()
    everything = stored["stock_positions"] + stored["option_positions"]
    async with rig.agent() as agent:
        text = (await agent.client.call_tool("portfolio_status")).content[0].text
        paged, offset = [], 0
        while offset is not None:
            page = await agent.call("list_positions", offset=offset)
            paged, offset = paged + page["stock_positions"] + page["option_positions"], page["next_offset"]
        some = await agent.call("list_positions", symbols="s7")
    answer, values = exact(text), sorted(position["market_value"] for position in everything)
    print(len(text), "bytes")
    assert len(text.encode()) < 60_000
    assert len(everything) == 2000
    assert answer["omitted_positions"] == 1800
    assert answer["summary"]["warnings"][-1]["code"] == "omitted"
    assert answer["summary"]["equity"] == rig.platform.ledger().balance() + sum(values)
    assert sorted(p["market_value"] for p in answer["stock_positions"] + answer["option_positions"]) == values[-200:]
    for row in paged:
        del row["weight_pct"]
    assert sorted(map(str, paged)) == sorted(map(str, everything))
    assert {p["symbol"] for p in some["stock_positions"] + some["option_positions"]} == {"S7"}
    assert page["freshness"]["source"] == "snapshot"
