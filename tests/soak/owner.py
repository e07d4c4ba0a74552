"""The accounts' owner, who uses the documented commands, and trades at the backend itself."""

import asyncio
import contextlib
import itertools
import time

import aiohttp

from tests.soak.agents import pause
from tests.soak.record import Command, exact

HALT_SECONDS = 6


class Owner:
    """`waiting` is where the agents put their orders that need approval, as (account, trade id)."""

    def __init__(self, deployment, backend, random, stopping, waiting):
        self._deployment = deployment
        self._backend = backend
        self._random = random
        self._stopping = stopping
        self._waiting = waiting

    async def move_cash(self, accounts):
        for action in itertools.cycle(["deposit", "withdraw"]):
            if not await pause(self._random.uniform(6, 14), self._stopping):
                return
            account = self._random.choice(accounts)
            amount = f"{self._random.uniform(1000, 3000):.2f}"
            await self._run(account, action, amount, "account", action, account.id, amount)

    async def approve(self):
        """Only the newest order each time, so that some are never approved."""
        while await pause(12, self._stopping):
            if self._waiting:
                account, trade_id = self._waiting.pop()
                self._waiting.clear()
                await self.approve_order(account, trade_id)

    async def approve_order(self, account, trade_id):
        return await self._run(account, "approve", trade_id, "approve", trade_id, "--yes")

    async def halt(self, accounts):
        while await pause(self._random.uniform(25, 45), self._stopping):
            async with self.halted(self._random.choice(accounts)):
                await pause(HALT_SECONDS, self._stopping)

    @contextlib.asynccontextmanager
    async def halted(self, account):
        """Gives whether the halt is known to hold. Even one that failed may, so it is always resumed."""
        yield await self._run(account, "halt", "", "halt", "--account", account.id)
        while not await self._run(account, "resume", "", "resume", "--account", account.id):
            await asyncio.sleep(2)

    async def keep_trading(self, account):
        while await pause(self._random.uniform(0.5, 2.5), self._stopping):
            await self.trade(account)

    async def trade(self, account):
        """No gateway knows of this trade, so only the backend's own event tells of it."""
        order = {"symbol": "F", "side": "buy", "quantity": 1}
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            plan = exact(await self._backend.request(account, "POST", "/trades", json=order))
            await self._backend.request(account, "POST", f"/trades/{plan['trade_id']}/confirm")

    async def _run(self, account, action, subject, *arguments):
        began = time.time()
        result = await self._deployment.command(*arguments)
        succeeded = result.returncode == 0
        account.commands.append(Command(action, subject, began, time.time(), succeeded, result.stdout + result.stderr))
        return succeeded
