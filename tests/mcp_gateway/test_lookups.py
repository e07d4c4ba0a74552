"""Finding positions, pending trades and quotes, however a symbol is spelled and however many rows there are."""

from decimal import Decimal

from tests.harness.agent import exact
from tests.harness.platform import reply

CALL = {"option_type": "call", "strike": 520, "expiration": "2036-01-18"}


def position(symbol, market_value=1000, **option):
    figures = {"quantity": 1, "avg_price": 1, "current_price": 1, "unrealized_pl": 0}
    return {"symbol": symbol, "market_value": market_value, **figures, **option}


def order(trade_id, quantity=1, symbol="SPY", **more):
    terms = {"side": "buy", "price": 100, "expires_at": None, "status": "pending", "stage": "working"}
    return {"trade_id": trade_id, "symbol": symbol, "quantity": quantity, **terms, **more}


def quote(symbol):
    return {"symbol": symbol, "last": 500, "as_of": None}


def serve(rig, route, body):
    rig.stack.enter_context(rig.platform.answering(reply(body), route))


def symbols_in(page):
    return [row["symbol"] for row in page["stock_positions"] + page["option_positions"]]


def ids_in(answer):
    return [row["trade_id"] for row in answer["pending_trades"]]


async def test_positions_are_found_under_any_spelling_and_shown_in_the_backend_s(rig):
    serve(rig, "/positions", [position(symbol) for symbol in ("BRK/B", "BRK/A", "ETHUSD")])
    serve(rig, "/positions/options", [position("BRKB", **CALL), position("$SPX", **CALL)])
    expected = {
        **dict.fromkeys(["BRK.B", "brk-b", "BRK/B", "BRKB", "BRK B"], ("BRK/B", "BRKB")),
        **dict.fromkeys(["SPX", "$SPX", "^SPX"], ("$SPX",)),
        **dict.fromkeys(["ETH/USD", "ETH-USD"], ("ETHUSD",)),
    }
    async with rig.agent() as agent:
        for spelling, found in expected.items():
            assert tuple(symbols_in(await agent.call("list_positions", symbols=spelling))) == found


async def test_a_name_that_matches_no_position_on_any_page_is_not_held(rig):
    serve(rig, "/positions", [position("BRK/B"), position("KO")])
    async with rig.agent(FOLIOCAST_MAX_POSITIONS=1) as agent:
        page = await agent.call("list_positions", symbols="ko, tsla, BRK.B, BRK.A")
        assert page.get("not_held") == ["TSLA", "BRK.A"]
        assert "not_held" not in await agent.call("list_positions", symbols="KO")
        assert symbols_in(await agent.call("list_positions", symbols=["", None])) == ["BRK/B"]


async def test_a_position_s_weight_is_its_share_of_equity_and_unknown_without_equity(rig):
    cases = [
        ([60_000, -10_000], [Decimal("40.00"), Decimal("-6.67")]),
        ([60_000, None], [None, None]),
        ([-100_000, 0], [None, None]),
        ([-150_000, 1], [None, None]),
    ]
    async with rig.agent() as agent:
        for values, weights in cases:
            rows = [position(symbol, value) for symbol, value in zip("AB", values, strict=True)]
            with rig.platform.answering(reply(rows), "/positions"):
                page = await agent.call("list_positions")
            assert [row.get("weight_pct", "missing") for row in page["stock_positions"]] == weights


async def test_only_a_long_answer_that_omits_positions_shortens_its_options_and_it_says_so(rig):
    serve(rig, "/positions/options", [position(f"S{number}", **CALL, iv=0.25) for number in range(300)])
    for most, shortened in (5, False), (299, True), (300, False):
        async with rig.agent(FOLIOCAST_MAX_POSITIONS=most) as agent:
            answer = await agent.status()
        assert ("iv" not in answer["option_positions"][0]) == shortened
        assert ("`iv`" in str(answer["summary"]["warnings"])) == shortened


async def test_each_spelling_gets_the_quote_that_the_backend_gives_under_its_own(rig):
    serve(rig, "/quotes", {"quotes": {"BRK.B": quote("BRK.B"), "BRK-B": None, "$SPX": quote("$SPX")}})
    async with rig.agent() as agent:
        answer = await agent.call("get_quote", symbols="BRK.B,BRK-B,^SPX,KO")
        alone = await agent.call("get_quote", symbols="BRK/B")
    shown = {name: found and found["symbol"] for name, found in answer["quotes"].items()}
    assert shown == {"BRK.B": "BRK.B", "BRK-B": "BRK.B", "^SPX": "$SPX", "KO": None}
    assert alone["symbol"] == "BRK.B"


async def test_a_chain_is_found_under_a_spelling_that_cannot_go_in_a_path(rig):
    async with rig.agent() as agent:
        for spelling in "BRK/B", "BRK B":
            assert (await agent.call("option_chain", symbol=spelling, strike_count=5))["symbol"] == "BRK.B"


async def test_499_orders_are_capped_to_the_largest_and_can_all_be_paged(rig):
    serve(rig, "/trades/pending", [order(f"order-{number}", number) for number in range(1, 500)])
    async with rig.agent() as agent:
        text = (await agent.client.call_tool("portfolio_status")).content[0].text
        answer = exact(text)
        assert answer.get("omitted_pending") == 299
        paged = []
        offset = 0
        while offset is not None:
            page = await agent.call("list_positions", pending=True, offset=offset)
            paged += ids_in(page)
            offset = page["next_offset"]
    assert len(text.encode()) < 40_000
    assert ids_in(answer) == [f"order-{number}" for number in range(300, 500)]
    assert answer["summary"]["warnings"][-1]["code"] == "omitted"
    assert "omitted_positions" not in answer
    assert sorted(paged) == sorted(f"order-{number}" for number in range(1, 500))


SPREAD_AMONG_ORDERS = [
    order("long-leg", 2, order_id="spread", **CALL),
    order("large", 9000, "BRK/B"),
    order("small", 1, "TSLA"),
    order("short-leg", 2, order_id="spread", side="sell", **CALL),
    order("plan", 1, "XOM", stage="planned", price=1),
]


async def test_the_cap_keeps_plans_first_and_shows_all_of_an_order_s_legs_or_none(rig):
    serve(rig, "/trades/pending", SPREAD_AMONG_ORDERS)
    kept = {3: ["large", "small", "plan"], 4: ["long-leg", "large", "short-leg", "plan"]}
    for most, expected in kept.items():
        async with rig.agent(FOLIOCAST_MAX_POSITIONS=most) as agent:
            assert ids_in(await agent.status()) == expected


async def test_a_page_of_pending_trades_ends_with_a_whole_order_and_can_be_of_some_symbols(rig):
    serve(rig, "/trades/pending", SPREAD_AMONG_ORDERS)
    async with rig.agent(FOLIOCAST_MAX_POSITIONS=2) as agent:
        first = await agent.call("list_positions", pending="true")
        second = await agent.call("list_positions", pending=True, offset=first["next_offset"])
        some = await agent.call("list_positions", pending=True, symbols="BRK.B")
    assert ids_in(first) == ["large", "long-leg", "short-leg"]
    assert ids_in(second) == ["small", "plan"]
    assert second["next_offset"] is None
    assert ids_in(some) == ["large"]
