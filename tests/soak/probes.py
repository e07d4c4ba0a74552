"""Calls with tokens that must not work: one that never was valid, one that is revoked, and another account's."""

import asyncio
import time

from tests.soak.agents import pause
from tests.soak.checks.access import REVOKED_WITHIN, is_from_the_bucket, is_refused
from tests.soak.record import Probe, new_token

TRIED_FOR = REVOKED_WITHIN + 15
"""Seconds after its revocation, at least."""


class Prober:
    def __init__(self, record, gateways, deployment, random, stopping):
        self._record = record
        self._gateways = gateways
        self._deployment = deployment
        self._random = random
        self._stopping = stopping

    async def revoke_tokens(self):
        """Each new token of the spare account is served by both gateways, revoked, and then tried again and again.

        The first goes through all of that even if the run is stopping, so that the shortest run has one.
        """
        await self._revoke_one(asyncio.Event())
        while not self._stopping.is_set():
            await self._revoke_one(self._stopping)

    async def _revoke_one(self, stopping):
        token = new_token()
        self._record.secrets.append(token)
        await self._deployment.add_spare_token(token)
        served = await asyncio.gather(*(self._until_served(name, token) for name in self._gateways.names))
        await self._deployment.revoke_spare_tokens()
        revoked_at = time.time()
        self._record.probes += [Probe(revoked_at, call) for call in served]
        await asyncio.gather(*(self._until_refused(name, token, revoked_at, stopping) for name in self._gateways.names))

    async def _until_served(self, gateway, token):
        while True:
            call = await self._gateways.call(gateway, token, "portfolio_status", {})
            if is_from_the_bucket(call):
                return call
            await asyncio.sleep(1)

    async def _until_refused(self, gateway, token, revoked_at, stopping):
        while await pause(4, stopping):
            call = await self._probe(gateway, token, revoked_at)
            if call.began > revoked_at + TRIED_FOR and (is_refused(call) or "account" in call.answer):
                return

    async def try_wrong_tokens(self):
        while await pause(10, self._stopping):
            await self._probe(self._random.choice(self._gateways.names), "not-a-token", 0)

    async def try_other_accounts_orders(self, accounts):
        """One account's token cancels an open order of another's."""
        while await pause(8, self._stopping):
            account, other = self._random.sample(accounts, 2)
            for trade_id in other.books.unsettled[:1]:
                gateway = self._random.choice(self._gateways.names)
                arguments = {"trade_id": trade_id, "action": "cancel"}
                call = await self._gateways.call(gateway, account.token, "execute_trade", arguments)
                self._record.probes.append(Probe(0, call, account.id))

    async def _probe(self, gateway, token, revoked_at):
        call = await self._gateways.call(gateway, token, "portfolio_status", {})
        self._record.probes.append(Probe(revoked_at, call))
        return call
