"""A nats-server and a platform, and the workers and gateways that a test starts on them."""

import asyncio
import contextlib
import itertools
import time

import nats
import nats.js.errors
from mcp import Client

from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.bootstrap.connections import Connections
from foliocast.commands import worker as worker_command
from foliocast.settings import read_settings
from mcp_gateway.callers import ScopeOutline, one_scope
from mcp_gateway.server import create_server
from portfolio.own_rules import OwnRules
from schemas.names import account_key
from tests.harness.agent import Agent, exact, held, stdio_agent
from tests.harness.platform import ACCOUNT, TOKEN
from tests.harness.processes import FOLIOCAST, Process, clean_environ, free_port, run
from tests.harness.waiting import until
from worker import AccountConfig, WorkerApp


class Rig:
    def __init__(self, folder, server, platform, stack):
        self.folder, self.server, self.platform, self.stack = folder, server, platform, stack
        self.variables = {
            "NATS_URL": server.url,
            "TRADING_API_URL": platform.url,
            "TRADING_TOKEN": TOKEN,
            "FOLIOCAST_RATE_LIMIT": 0,
            "FOLIOCAST_KEEP_WARM": 0,
            "CACHE_TTL_PORTFOLIO": 600,
        }
        self.nats = None
        self._numbers = itertools.count(1)

    async def connect(self, **options):
        async def quiet(error):
            pass

        options = {"servers": self.server.url, **options}
        self.nats = await nats.connect(max_reconnect_attempts=-1, reconnect_time_wait=0.1, error_cb=quiet, **options)
        self.stack.push_async_callback(self._hang_up, self.nats)

    @staticmethod
    async def _hang_up(connection):
        with contextlib.suppress(Exception):
            await asyncio.wait_for(connection.close(), 1)

    def environ(self, **variables):
        return clean_environ(self.folder / "home", **{**self.variables, **variables})

    def with_accounts(self, tokens):
        """Name these accounts, by id and token, in FOLIOCAST_CONFIG."""
        entries = []
        for number, (account_id, token) in enumerate(tokens.items()):
            self.platform.open_account(account_id, token)
            self.variables[f"DESK_{number}"] = token
            entries.append(f'[[account]]\nurl = "{self.platform.url}"\ntoken_env = "DESK_{number}"\n')
        (self.folder / "accounts.toml").write_text("\n".join(entries))
        self.variables["FOLIOCAST_CONFIG"] = self.folder / "accounts.toml"

    def with_group(self, *names, outside=()):
        """The group `home`, whose token is `home-token`. The account NAME has the id `id-NAME` and `NAME-token`."""
        entries = []
        for name in *names, *outside:
            self.platform.open_account(f"id-{name}", f"{name}-token")
            self.variables[f"TOKEN_{name}"] = f"{name}-token"
            entries.append(f'[[account]]\nname = "{name}"\nurl = "{self.platform.url}"\ntoken_env = "TOKEN_{name}"\n')
        entries.append(f'[[group]]\nname = "home"\naccounts = {list(names)}\ntoken_env = "HOME_TOKEN"\n')
        (self.folder / "accounts.toml").write_text("\n".join(entries))
        self.variables |= {
            "FOLIOCAST_CONFIG": self.folder / "accounts.toml",
            "FOLIOCAST_GROUP": "home",
            "HOME_TOKEN": "home-token",
        }

    # In this process: quick, for what does not depend on being a process.

    async def worker(self, clock=time.time, **variables):
        settings, pool, started = read_settings(self.environ(**variables)), HttpPool(), asyncio.Event()
        app = WorkerApp(
            wiring.nats_options(settings),
            worker_command.worker_options(settings),
            database=wiring.database(settings),
            clock=clock,
        )
        sources = [
            AccountConfig(
                wiring.backend(a, pool, clock), a.rate_limit, a.label, a.rate_limit_is_default, OwnRules(a.orders.rules)
            )
            for a in settings.accounts
        ]
        task = asyncio.create_task(app.run(sources, on_started=started.set))
        self.stack.push_async_callback(pool.close)
        self.stack.push_async_callback(asyncio.wait, [task])
        self.stack.callback(task.cancel)
        await until(lambda: started.is_set() or task.done())
        return task

    @contextlib.asynccontextmanager
    async def agent(self, clock=time.time, options=None, **variables):
        """`options` are the MCP client's."""
        connections = Connections(read_settings(self.environ(**variables)), clock)
        await connections.open()
        connections.store_rules()

        async def find_service(deadline):
            return connections.own_service

        service = connections.settings.service
        group = connections.settings.group

        def outline():
            own = connections.own_service
            return ScopeOutline(
                service.read_only, own.has_database, own.account_kind, group.member_names if group else ()
            )

        caller_of = one_scope(find_service, outline, timeout=service.timeout)
        try:
            async with Client(create_server(caller_of, version="0"), **(options or {})) as client:
                yield Agent(client)
        finally:
            await connections.close()

    # As real processes.

    def spawn(self, *command, **variables):
        log = self.folder / f"process-{next(self._numbers)}.log"
        process = Process([*map(str, command)], log, self.environ(**variables)).start()
        self.stack.callback(self.show_log, process)
        self.stack.callback(process.kill)
        return process

    def show_log(self, process):
        """pytest shows it if the test fails."""
        print(process.command, process.log, sep="\n")

    async def worker_process(self, *arguments, **variables):
        process = self.spawn(FOLIOCAST, "worker", *arguments, **variables)
        await until(lambda: "The worker is ready" in process.log, 60)
        return process

    async def http_gateway(self, *arguments, **variables):
        """The URL of a new gateway."""
        url = f"127.0.0.1:{free_port()}"
        process = self.spawn(FOLIOCAST, "gateway", "--http", url, *arguments, **variables)
        await until(lambda: "The gateway is at" in process.log, 60)
        return f"http://{url}/mcp"

    def agent_process(self, options=None, **variables):
        return stdio_agent(self.environ(**variables), log=self.folder / "gateway.log", **(options or {}))

    async def run(self, *arguments, stdin=b"", **variables):
        return await run(*arguments, environ=self.environ(**variables), stdin=stdin)

    # As a subscriber with plain nats-py would.

    async def announce(self, account_id=ACCOUNT, body=b"", **options):
        subject = f"foliocast.trades.{account_key(account_id)}"
        return await self.nats.jetstream().publish(subject, body, **options)

    async def refresh(self, body=b"", account_id=ACCOUNT):
        return exact((await self.nats.request(f"foliocast.refresh.{account_key(account_id)}", body, timeout=15)).data)

    async def bucket(self):
        return await self.nats.jetstream(timeout=1).key_value("foliocast_snapshots")

    async def stored(self, account_id=ACCOUNT):
        with contextlib.suppress(nats.errors.Error, TimeoutError, ValueError):
            return exact((await (await self.bucket()).get(account_key(account_id))).value)

    async def settled(self, condition=lambda snapshot: True, account_id=ACCOUNT, timeout=20):
        """The stored snapshot, once it is verified and meets the condition."""

        async def met():
            snapshot = await self.stored(account_id)
            return snapshot and snapshot["freshness"]["verified"] and condition(snapshot) and snapshot

        return await until(met, timeout)

    async def shows(self, quantity, account_id=ACCOUNT, timeout=20):
        return await self.settled(lambda snapshot: held(snapshot) == quantity, account_id, timeout)

    async def watch(self, account_id=ACCOUNT):
        """A list that grows by each snapshot that is written."""
        seen, watcher = [], await (await self.bucket()).watch(account_key(account_id))

        async def collect():
            async for entry in watcher:
                if entry:
                    seen.append(exact(entry.value))

        self.stack.callback(asyncio.create_task(collect()).cancel)
        return seen

    async def acknowledged(self, timeout=20):
        """Wait until the workers have acknowledged every event."""

        async def drained():
            info = await self.nats.jetstream().consumer_info("foliocast_trades", "foliocast_workers")
            return info.num_pending == info.num_ack_pending == 0

        await until(drained, timeout)
