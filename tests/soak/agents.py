"""An agent that reads and trades at random, on either gateway, and keeps its own books."""

import asyncio
import contextlib
import time
from decimal import Decimal

from tests.soak.record import seconds

CENT = Decimal("0.01")
FORBIDDEN_SYMBOL = "GLD"
MOST_RESTING = 2
APPROVAL_PATIENCE = 25
HANG_UPS = 0.12
"""The share of first confirms whose answer the agent does not wait for."""


async def pause(seconds, stopping):
    """Whether to go on."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(stopping.wait(), seconds)
    return not stopping.is_set()


class Agent:
    """`waiting` is where it tells the owner of its orders that need approval, as (account, trade id)."""

    def __init__(self, account, gateways, random, stopping, waiting):
        self._account = account
        self._gateways = gateways
        self._random = random
        self._stopping = stopping
        self._waiting = waiting
        self._resting = []
        # From its last read.
        self._positions = []
        self._built_at = None

    async def run(self, mean_pause):
        """Until told to stop. It then cancels its resting orders."""
        weights = {
            self._read: 24,
            self._ask_history: 12,
            self._buy: 18,
            self._sell: 16,
            self._rest: 14,
            self._end_resting_order: 7,
            self._break_a_limit: 6,
            self._buy_with_approval: 1.5,
        }
        while await pause(self._random.expovariate(1 / mean_pause), self._stopping):
            [action] = self._random.choices(list(weights), list(weights.values()))
            await action()
        while self._resting:
            await self._cancel(self._resting.pop())

    async def _call(self, tool, arguments, **options):
        gateway = self._random.choice(self._gateways.names)
        return await self._gateways.call_for(self._account, gateway, tool, arguments, **options)

    async def _read(self):
        answer = (await self._call("portfolio_status", {})).answer
        if "account" in answer:
            self._positions = answer["stock_positions"]
            self._built_at = answer["freshness"]["built_at"]

    async def _ask_history(self):
        questions = [("portfolio_history", {"period": "all"}), ("list_trades", {})]
        if self._built_at:
            questions.append(("portfolio_changes", {"since": self._built_at}))
        await self._call(*self._random.choice(questions))

    async def _buy(self):
        await self._purchase(self._random.uniform(0.1, 0.7) * self._account.limits.approve_over)

    async def _sell(self):
        if self._positions:
            position = self._random.choice(self._positions)
            most = Decimal(self._account.limits.approve_over * 0.8) / position["current_price"]
            quantity = min(position["quantity"], most.quantize(CENT))
            await self._order({"symbol": position["symbol"], "side": "sell", "quantity": str(quantity)})

    async def _rest(self):
        """Most of these orders fill within seconds, and the others never."""
        if len(self._resting) >= MOST_RESTING:
            await self._end_resting_order()
        await self._purchase(self._random.uniform(50, 300), under_the_ask=self._random.choice([CENT, CENT, 200 * CENT]))

    async def _end_resting_order(self):
        if self._resting:
            await self._cancel(self._resting.pop(0))
            await self._read()

    async def _break_a_limit(self):
        """If the plan is not refused, the agent confirms it."""
        if self._random.random() < 0.5:
            await self._purchase(100, symbol=FORBIDDEN_SYMBOL)
        else:
            await self._purchase(self._account.limits.max_order * 1.1)

    async def _buy_with_approval(self):
        await self._purchase(self._account.limits.approve_over * 1.1)

    async def _purchase(self, dollars, symbol=None, under_the_ask=None):
        terms = await self._terms_of_purchase(dollars, symbol, under_the_ask)
        if terms:
            await self._order(terms)

    async def _terms_of_purchase(self, dollars, symbol=None, under_the_ask=None):
        """None if there is no quote."""
        symbol = symbol or self._random.choice(self._account.limits.symbols)
        ask = (await self._call("get_quote", {"symbols": symbol})).answer.get("ask")
        if ask is None:
            return None
        terms = {"symbol": symbol, "side": "buy", "quantity": str((Decimal(dollars) / ask).quantize(CENT))}
        if under_the_ask:
            terms |= {"limit_price": str(ask - under_the_ask), "time_in_force": "gtc"}
        return terms

    async def _plan(self, terms):
        """None if it failed."""
        plan = (await self._call("plan_trade", terms)).answer
        if "trade_id" not in plan:
            return None
        self._account.books.unsettled.append(plan["trade_id"])
        return plan

    async def _order(self, terms):
        plan = await self._plan(terms)
        if plan is None:
            return
        trade_id = plan["trade_id"]
        if self._random.random() < 0.2:
            await self._read()
        if self._random.random() < 0.1:
            await self._cancel(trade_id)
        else:
            await self._confirm(trade_id, gives_up_at=seconds(plan["expires_at"]))
        await self._read()

    async def _confirm(self, trade_id, gives_up_at):
        """Repeated until the order is placed or refused. Returns whether it is known to be placed."""
        arguments = {"trade_id": trade_id, "action": "confirm"}
        if self._random.random() < HANG_UPS:
            await self._call("execute_trade", arguments, patience=self._random.uniform(0.005, 0.08))
        asked_at = None
        while True:
            call = await self._call("execute_trade", arguments)
            status = call.answer.get("status")
            if status == "executed":
                self._settle(call.answer)
                return True
            if status == "working":
                self._resting.append(trade_id)
                return True
            if status == "awaiting_approval" and asked_at is None:
                asked_at = time.time()
                gives_up_at = asked_at + APPROVAL_PATIENCE
                self._waiting.append((self._account, trade_id))
            is_refused = call.error in ("rejected", "not_allowed")
            if is_refused or time.time() > gives_up_at or (status == "awaiting_approval" and self._stopping.is_set()):
                await self._cancel(trade_id)
                return False
            await asyncio.sleep(2 if status else 1)

    async def _cancel(self, trade_id):
        """Repeated until the order is known to have ended."""
        while True:
            call = await self._call("execute_trade", {"trade_id": trade_id, "action": "cancel"})
            if call.error == "rejected":  # it has expired, or is a market order that has filled: a confirm tells which
                call = await self._call("execute_trade", {"trade_id": trade_id, "action": "confirm"})
            if call.error == "rejected" or call.answer.get("status") in ("executed", "cancelled"):
                self._settle({"trade_id": trade_id, **call.answer})
                return
            await asyncio.sleep(1)

    def _settle(self, answer):
        books = self._account.books
        books.unsettled.remove(answer["trade_id"])
        if answer.get("status") == "executed":
            sign = 1 if answer["side"] == "buy" else -1
            books.cash -= sign * answer["total"]
            books.shares[answer["symbol"]] = books.shares.get(answer["symbol"], 0) + sign * answer["quantity"]
