"""One run: the accounts, who works on them, and the order of setting up, faults and the last comparison."""

import asyncio
import contextlib
import itertools
import time
from random import Random

import aiohttp

from tests.soak import faults
from tests.soak.agents import Agent
from tests.soak.clients import Backend, Gateways
from tests.soak.deployment import Deployment, NotServing
from tests.soak.ending import read_endings
from tests.soak.overseen import OverseenAgent
from tests.soak.owner import Owner
from tests.soak.probes import Prober
from tests.soak.record import Account, Books, Limits, new_token
from tests.soak.watcher import Watcher

TRADED_ACCOUNTS = 20
CROWDED_ACCOUNTS = 2
QUIET_ACCOUNTS = 6
AGENTS_WHEN_CROWDED = 3
MEAN_PAUSE = 7
"""Seconds between an agent's actions."""
PAUSE_WHEN_OVERSEEN = 60
FIRST_TRIES = 10
WINDING_UP = 180
"""How long the agents may take, after the last fault, to learn how their orders ended."""


class Accounts:
    """The accounts of a run, by their use."""

    def __init__(self, minutes):
        self.crowded = [
            _account(f"crowded-{n}", rate_limit=120, max_daily=int(1000 + 300 * minutes), books=Books())
            for n in range(CROWDED_ACCOUNTS)
        ]
        """Several agents race on each, and use up its budget and its daily total."""
        self.usual = [_account(f"usual-{n}", books=Books()) for n in range(TRADED_ACCOUNTS - CROWDED_ACCOUNTS - 1)]
        self.overseen = _account("overseen", max_position_pct=20, books=Books())
        """Its agent and the owner go through a halt and an approval together."""
        self.unread = _account("unread", rate_limit=120)
        """It is traded all the time and never read, so it has only the budget for rebuilds that nobody waits for."""
        self.quiet = [_account(f"quiet-{n}") for n in range(QUIET_ACCOUNTS)]
        """They take turns to be traded just before a fault. No read and no later event would hide a lost one."""
        self.traded = [*self.crowded, *self.usual, self.overseen]
        self.all = [*self.traded, self.unread, *self.quiet]


def _account(name, rate_limit=300, max_daily=1_000_000, max_position_pct=1, books=None):
    symbols = ["NVDA", "TQQQ", "TSLA", "KO"]
    limits = Limits(
        rate_limit,
        max_order=900,
        max_daily=max_daily,
        max_position_pct=max_position_pct,
        approve_over=500,
        symbols=symbols,
    )
    return Account(name, new_token(), limits, books=books)


class Run:
    """It fills `record`, and leaves the logs in `folder`."""

    def __init__(self, record, folder, postgres, minutes, seed):
        self._record = record
        self._seconds = 60 * minutes
        self._seed = seed
        self._accounts = Accounts(minutes)
        spare_token = new_token()
        self._stopping = asyncio.Event()
        record.accounts = self._accounts.all
        record.secrets = [postgres.password, spare_token, *(account.token for account in record.accounts)]
        self._deployment = Deployment(folder, postgres, record, self._random("links"), spare_token)

    def _random(self, name):
        """One for each user, so that its choices do not depend on the others' timing."""
        return Random(f"{self._seed} {name}")

    async def run(self):
        """Whether it came to its end. If not, the record's `troubles` say why."""
        record = self._record
        self._deployment.open_accounts()
        watcher = Watcher(record.accounts)
        try:
            await self._deployment.start()
            await watcher.connect(self._deployment.nats_urls)
            async with (
                contextlib.aclosing(watcher),
                aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True, limit=0)) as session,
                asyncio.TaskGroup() as group,
            ):
                observers = [watcher.follow_bucket(), watcher.follow_events(), self._look_at_processes()]
                observing = [group.create_task(observer) for observer in observers]
                gateways = Gateways(session, self._deployment.gateway_urls)
                backend = Backend(session, self._deployment.backend_url)
                await asyncio.gather(*(self._until_answering(gateways, name) for name in gateways.names))
                await self._trade_through_faults(gateways, backend)
                await read_endings(record, backend, gateways, self._deployment)
                for task in observing:
                    task.cancel()
            record.logs = self._deployment.logs()
        except* NotServing as troubles:
            record.troubles += map(str, _flattened(troubles))
        finally:
            self._deployment.stop()
        return not record.troubles

    async def _look_at_processes(self):
        while True:
            self._deployment.check_running()
            self._deployment.sample_memory()
            await asyncio.sleep(2)

    async def _until_answering(self, gateways, name):
        """A gateway listens before it has loaded all that a call needs."""
        for _ in range(FIRST_TRIES):
            call = await gateways.call_for(self._accounts.usual[0], name, "list_trades", {})
            if "trades" in call.answer:
                return
            await asyncio.sleep(1)
        raise NotServing(f"{name} does not answer: {call.text}")

    async def _trade_through_faults(self, gateways, backend):
        accounts = self._accounts
        waiting = []
        owner = Owner(self._deployment, backend, self._random("owner"), self._stopping, waiting)
        prober = Prober(self._record, gateways, self._deployment, self._random("prober"), self._stopping)
        overseen = OverseenAgent(accounts.overseen, gateways, self._random("overseen"), self._stopping, owner)
        users = [
            overseen.run(PAUSE_WHEN_OVERSEEN),
            owner.move_cash(accounts.traded),
            owner.approve(),
            owner.halt(accounts.crowded + accounts.usual[:2]),
            owner.keep_trading(accounts.unread),
            prober.revoke_tokens(),
            prober.try_wrong_tokens(),
            prober.try_other_accounts_orders(accounts.traded),
        ]
        for number, account in enumerate(accounts.usual + accounts.crowded * AGENTS_WHEN_CROWDED):
            agent = Agent(account, gateways, self._random(f"agent {number}"), self._stopping, waiting)
            users.append(agent.run(MEAN_PAUSE))
        quiet = itertools.cycle(accounts.quiet)
        random = self._random("faults")
        schedule = faults.schedule(self._seconds, random)

        self._record.began = time.time()
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(user) for user in users]
            await faults.cause_in_turn(
                schedule, self._seconds, self._deployment, self._record, random, lambda: owner.trade(next(quiet))
            )
            self._record.ended = time.time()
            self._stopping.set()
            await asyncio.wait(tasks, timeout=WINDING_UP)
            for task in tasks:
                task.cancel()


def _flattened(error):
    if not isinstance(error, ExceptionGroup):
        return [error]
    return [leaf for inner in error.exceptions for leaf in _flattened(inner)]
