"""Random orders of every type, deposits and expiries, checked against a fold over the fills that shares no code."""

import random
from collections import Counter
from datetime import timedelta
from decimal import ROUND_HALF_UP, Decimal

import pytest

from paper_backend.database import transaction
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.times import NewYorkTime
from tests.harness.adapters import snapshot_of
from tests.harness.agent import exact
from tests.harness.paper import leg, option, plan

STEPS = 250
SYMBOLS = ("TSLA", "KO")


class Trader:
    """Does one random thing at a time, and notes what the account should then have."""

    def __init__(self, paper, clock, seed):
        self.paper = paper
        self.clock = clock
        self.random = random.Random(seed)
        self.deposits = Decimal(0)
        self.kinds = {}
        """Of each order that was planned, by its id."""

    async def step(self, snapshot):
        [action] = self.random.choices(
            [self.stock, self.dollars, self.option, self.spread, self.close], [4, 1, 2, 2, 3]
        )
        chance = self.random.random()
        if chance < 0.15:
            self.clock.now += self.random.choice([1, 61, 600, 5000, 50_000])
        elif chance < 0.2:
            await self.transfer(snapshot)
        elif chance < 0.24 and snapshot["pending_trades"]:
            await self.paper.client.cancel(self.random.choice(snapshot["pending_trades"])["trade_id"], 30)
        else:
            await self.place(*action(snapshot))

    async def transfer(self, snapshot):
        amount = Decimal(self.random.randint(-500_000, 2_000_000)) / 100
        with transaction(self.paper.db):
            self.paper.ledger().move_cash("deposit" if amount > 0 else "withdrawal", amount, self.clock())
        self.deposits += amount
        after = (await snapshot_of(self.paper.client))["summary"]
        assert after["total_pl"] == snapshot["summary"]["total_pl"]
        assert after["day_pl"] == snapshot["summary"]["day_pl"]

    async def place(self, kind, arguments):
        try:
            planned = await plan(self.paper, **arguments)
            self.kinds[planned.trade_id] = {kind, planned.order_type or "market", arguments["side"]}
            if self.random.random() < 0.9:
                await self.paper.client.confirm(planned.trade_id, 30)
        except Failure as failure:
            if failure.code != "rejected":
                raise

    def stock(self, snapshot):
        stock = Instrument(self.random.choice(SYMBOLS))
        side = self.random.choice(["buy", "sell_short"])
        return "stock", self.order(stock, side, self.random.choice([1, 7, 100]))

    def dollars(self, snapshot):
        amount = Decimal(self.random.randint(100, 99_999)) / 100
        return "dollars", {
            "symbol": "VOO",
            "side": self.random.choice(["buy", "sell"]),
            "quantity": None,
            "amount": amount,
        }

    def option(self, snapshot):
        return "option", self.order(self.some_option(), self.random.choice(["buy", "sell_short"]), 1)

    def spread(self, snapshot):
        long = self.some_option()
        short = long._replace(strike=long.strike + self.random.choice([-2, 3]))
        net = self.mark(long) - self.mark(short)
        is_debit = (long.strike < short.strike) == (long.option_type == "call")
        arguments = {"symbol": long.symbol, "side": "buy" if is_debit else "sell", "quantity": 2}
        limit = self.random.choice([None, abs(net) + Decimal("0.01")])
        return "spread", {**arguments, "legs": [leg("buy", long), leg("sell_short", short)], "limit_price": limit}

    def close(self, snapshot):
        held = self.paper.ledger().holdings()
        if not held:
            return self.stock(snapshot)
        holding = self.random.choice(held)
        whole = abs(holding.quantity)
        quantity = self.random.choice([whole, whole // 3 or whole])
        kind = "close" if quantity == whole else "partial close"
        return kind, self.order(holding.instrument, "sell" if holding.quantity > 0 else "buy", quantity)

    def order(self, instrument, side, quantity):
        mark = self.mark(instrument)
        prices = {
            name: round(mark * Decimal(self.random.uniform(0.995, 1.005)), 2) + Decimal("0.01")
            for name in ("limit_price", "stop_price")
            if self.random.random() < 0.4
        }
        terms = {"side": side, "quantity": quantity, "time_in_force": self.random.choice(["day", "gtc"])}
        return {"symbol": instrument.symbol, **option(instrument), **terms, **prices}

    def some_option(self):
        symbol = self.random.choice(SYMBOLS)
        strike = round(self.mark(Instrument(symbol))) + self.random.randint(-3, 3)
        expiration = NewYorkTime.at(self.clock()).date() + timedelta(days=self.random.randint(1, 2))
        return Instrument(symbol, self.random.choice(["call", "put"]), Decimal(strike), expiration)

    def mark(self, instrument):
        return self.paper.source.price_at(instrument, self.clock()).mark


def name_of(row):
    return row["symbol"], row.get("option_type"), row.get("strike"), row.get("expiration")


def fold(fills):
    cash = Decimal(0)
    held = Counter()
    for fill in fills:
        change = fill["quantity"] if fill["side"] == "buy" else -fill["quantity"]
        dollars = Decimal(change * fill["price"] * (100 if "strike" in fill else 1))
        cash -= dollars.quantize(Decimal("0.01"), ROUND_HALF_UP)
        before = held[name_of(fill)]
        assert before * (before + change) >= 0, "a fill crossed zero"
        held[name_of(fill)] += change
    return cash, {name: quantity for name, quantity in held.items() if quantity}


@pytest.mark.parametrize("seed", range(3))
async def test_cash_holdings_and_profit_are_a_fold_over_the_fills(paper, clock, seed):
    trader = Trader(paper, clock, seed)
    snapshot = await snapshot_of(paper.client)
    for _ in range(STEPS):
        await trader.step(snapshot)
        snapshot = await snapshot_of(paper.client)
        fills = exact((await paper.http.get("/history?limit=1000")).text)["trades"][::-1]
        cash_flow, held = fold(fills)
        assert snapshot["account"]["balance"] == 100_000 + trader.deposits + cash_flow
        positions = snapshot["stock_positions"] + snapshot["option_positions"]
        assert {name_of(position): position["quantity"] for position in positions} == held
        realized = sum(fill.realized_pl or 0 for fill in paper.ledger().fills())
        assert realized + snapshot["summary"]["unrealized_pl"] == snapshot["summary"]["total_pl"]
        assert snapshot["account"]["buying_power"] is not None, "a written call lost its cover"

    filled = set().union(*(trader.kinds.get(fill.get("order_id", fill["trade_id"]), {"expiry"}) for fill in fills))
    assert filled >= {"market", "limit", "stop", "stop_limit", "buy", "sell", "sell_short"}
    assert filled >= {"stock", "dollars", "option", "spread", "partial close", "expiry"}
