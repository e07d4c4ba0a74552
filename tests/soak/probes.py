"""Calls with tokens that must not work: one that never was valid, one that is revoked, and another account's."""

import asyncio
import time

from tests.soak.agents import pause
from tests.soak.record import Probe, exact

SPARE_ACCOUNT = "spare"
"""It is in no accounts file, so its token can be revoked without a change of the settings."""
TRIED_FOR = 75
"""Seconds after its revocation."""


class Prober:
    def __init__(self, record, gateways, deployment, random, stopping):
        self._record = record
        self._gateways = gateways
        self._deployment = deployment
        self._random = random
        self._stopping = stopping

    async def revoke_tokens(self, token):
        """Each token of the spare account is used at both gateways, revoked, and then tried again and again."""
        while not self._stopping.is_set():
            for gateway in self._gateways.names:
                await self._gateways.call(gateway, token, "portfolio_status", {})
            result = await self._deployment.command("account", "rotate", SPARE_ACCOUNT, "--json")
            if result.returncode != 0:
                await asyncio.sleep(2)
                continue
            revoked_at = time.time()
            while time.time() < revoked_at + TRIED_FOR and await pause(3, self._stopping):
                await self._probe(token, revoked_at)
            token = exact(result.stdout)["token"]
            self._record.secrets.append(token)

    async def try_wrong_tokens(self):
        while await pause(10, self._stopping):
            await self._probe("not-a-token", 0)

    async def try_other_accounts_orders(self, accounts):
        """One account's token cancels an open order of another's."""
        while await pause(8, self._stopping):
            account, other = self._random.sample(accounts, 2)
            for trade_id in other.books.unsettled[:1]:
                gateway = self._random.choice(self._gateways.names)
                arguments = {"trade_id": trade_id, "action": "cancel"}
                call = await self._gateways.call(gateway, account.token, "execute_trade", arguments)
                self._record.probes.append(Probe(0, call))

    async def _probe(self, token, revoked_at):
        call = await self._gateways.call(self._random.choice(self._gateways.names), token, "portfolio_status", {})
        self._record.probes.append(Probe(revoked_at, call))
