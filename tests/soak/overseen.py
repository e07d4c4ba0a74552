"""An agent that works with the owner, so that every run has a confirm during a halt and an approved order."""

import asyncio
import time

from tests.soak.agents import Agent, pause
from tests.soak.checks.rules import is_refused_by_a_halt

TRIES = 5
"""Of a step that a fault can fail."""
PATIENCE = 40
"""Seconds for a confirm that should pass. The owner's commands may have outlasted the plan's price lock."""


class OverseenAgent(Agent):
    def __init__(self, account, gateways, random, stopping, owner):
        super().__init__(account, gateways, random, stopping, waiting=[])
        self._owner = owner

    async def run(self, mean_pause):
        """It does not stop before each has worked once, if need be after the last fault."""
        for has_worked in self._hold_a_plan_across_a_halt, self._get_an_order_approved:
            while not await has_worked():
                await asyncio.sleep(1)
        while await pause(mean_pause * self._random.uniform(0.5, 1.5), self._stopping):
            await self._hold_a_plan_across_a_halt()
            await self._get_an_order_approved()
            for _ in range(3):  # or a long run would use up the cash
                await self._read()
                await self._sell()

    async def _hold_a_plan_across_a_halt(self):
        plan = await self._plan_purchase(100)
        if plan is None:
            return False
        async with self._owner.halted(self._account) as is_halted:
            is_refused = is_halted and is_refused_by_a_halt(await self._try_confirm(plan))
        await self._confirm(plan["trade_id"], gives_up_at=time.time() + PATIENCE)
        return is_refused

    async def _get_an_order_approved(self):
        plan = await self._plan_purchase(self._account.limits.approve_over * 1.1)
        if plan is None:
            return False
        is_waiting = (await self._try_confirm(plan)).answer.get("status") == "awaiting_approval"
        if is_waiting:
            for _ in range(TRIES):
                if await self._owner.approve_order(self._account, plan["trade_id"]):
                    break
        is_placed = await self._confirm(plan["trade_id"], gives_up_at=time.time() + PATIENCE)
        return is_waiting and is_placed

    async def _plan_purchase(self, dollars):
        terms = await self._terms_of_purchase(dollars)
        return await self._plan(terms) if terms else None

    async def _try_confirm(self, plan):
        """Returns the first call that the rules have answered, or else the last."""
        for _ in range(TRIES):
            call = await self._call("execute_trade", {"trade_id": plan["trade_id"], "action": "confirm"})
            if "status" in call.answer or is_refused_by_a_halt(call):
                break
            await asyncio.sleep(1)
        return call
