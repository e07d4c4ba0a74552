"""The processes under test, and the links between them. Every connection between two of them passes a link."""

import asyncio
import contextlib
import json
import os
import sqlite3
import time
from collections import defaultdict
from functools import partial
from urllib.parse import urlsplit

import aiohttp
import msgspec
import psutil

from paper_backend import accounts, database
from schemas.errors import Misconfigured
from tests.harness.processes import (
    CURRENT_NATS,
    FOLIOCAST,
    Process,
    clean_environ,
    free_port,
    listening,
    nats_program,
    run,
)
from tests.soak.faults import GATEWAYS, NODES, WORKERS
from tests.soak.links import Link, Tap
from tests.soak.record import Life
from tests.soak.taps import BackendTap, NatsTap

STALE_IF_ERROR = {"gateway-1": 0, "gateway-2": 30}
SPARE_ACCOUNT = "spare"
"""Only the workers' files name it, with a token of their own. So its other tokens can be revoked while its snapshots
go on, and only a gateway's own check can then refuse them."""
STREAMS = 5
"""The events, and the buckets of snapshots, leases, token checks and plans."""
PATIENCE = 90
"""How long a part may take to serve again."""


class NotServing(Exception):
    """A part has not come up."""


def nats_server():
    """A current one if `scripts/setup` has got it, as the manual advises for a cluster."""
    if CURRENT_NATS.exists() and not os.environ.get("FOLIOCAST_NATS_SERVER"):
        return str(CURRENT_NATS)
    return str(nats_program())


class PostgresProcess:
    """The harness's server, with the methods of a `Process` that the faults use."""

    def __init__(self, server):
        self.freeze = server.freeze
        self.thaw = server.thaw

    def kill(self):
        [server] = [child for child in psutil.Process().children() if child.name() == "postgres"]
        server.suspend()  # so that it starts no more children
        for process in [*server.children(), server]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


class Deployment:
    """Three NATS nodes, PostgreSQL, the paper backend, two workers and two gateways. Its logs go to `folder`."""

    def __init__(self, folder, postgres, record, random, spare_token):
        """`spare_token` is the workers' token for the spare account."""
        self._spare_token = spare_token
        self._folder = folder
        self._postgres = postgres
        self._record = record
        self._random = random
        self._home = folder / "home"
        # Where each part takes its clients, and where a NATS node tells its health.
        self._ports = {part: free_port() for part in (*NODES, "paper", *WORKERS, *GATEWAYS)}
        self._monitors = {node: free_port() for node in NODES}
        self._processes = {}
        self._links = defaultdict(list)  # by the part and the peer of the cut that breaks them
        self._lives = {}  # of the workers and gateways that are running
        self._killed = set()
        self.nats_urls = [f"nats://127.0.0.1:{self._ports[node]}" for node in NODES]
        self.backend_url = f"http://127.0.0.1:{self._ports['paper']}"
        self.gateway_urls = {gateway: f"http://127.0.0.1:{self._ports[gateway]}/mcp" for gateway in GATEWAYS}

    def open_accounts(self):
        """Not with `foliocast account new`, which would take a second for each."""
        self._home.mkdir(exist_ok=True)
        tokens = {account.id: account.token for account in self._record.accounts} | {SPARE_ACCOUNT: self._spare_token}
        (self._folder / "tokens").mkdir()
        with contextlib.closing(database.connect(self._home / "paper.db")) as db:
            for account_id, token in tokens.items():
                accounts.open_account(db, token, "simulated", time.time(), account_id)
                (self._folder / "tokens" / account_id).write_text(token)

    async def add_spare_token(self, token):
        await self._change_spare_account(accounts.add_token, token)

    async def revoke_spare_tokens(self):
        """All but the workers'. `foliocast account rotate` would end that one too."""
        await self._change_spare_account(accounts.keep_only_token, self._spare_token)

    async def _change_spare_account(self, change, token):
        """In a thread and until it works, because a frozen backend may hold the database's lock."""

        def is_changed():
            try:
                with contextlib.closing(database.connect(self._home / "paper.db")) as db:
                    change(db, SPARE_ACCOUNT, token)
            except (sqlite3.OperationalError, Misconfigured):
                return False
            return True

        await self._until(partial(asyncio.to_thread, is_changed), "The spare account's tokens cannot be changed")

    async def start(self):
        self._record.stale_if_error = STALE_IF_ERROR
        self._add_cluster()
        self._add("paper", "paper", "--listen")
        for part in WORKERS:
            self._add_client(part, "worker", "--metrics")
        for part in GATEWAYS:
            self._add_client(part, "gateway", "--http", FOLIOCAST_STALE_IF_ERROR=STALE_IF_ERROR[part])
        for links in self._links.values():
            for link in links:
                await link.open()
        for part in self._processes:
            await self.launch(part)
        for part in self._processes:
            await self.until_serving(part)
        await self.until_cluster_is_whole()

    def stop(self):
        for process in self._processes.values():
            process.kill()
        for links in self._links.values():
            for link in links:
                link.close()
        (self._folder / "postgres.log").write_text(self._postgres.log)

    def logs(self):
        return {part: process.log for part, process in self._processes.items() if part not in NODES}

    async def command(self, *arguments):
        """Run `foliocast` as the owner does, with no link in the way."""
        environ = clean_environ(self._home, FOLIOCAST_DATABASE_URL=self._postgres.url)
        return await run(*arguments, environ=environ)

    def process(self, part):
        return PostgresProcess(self._postgres) if part == "postgres" else self._processes[part]

    def links(self, part, peer):
        return self._links[part, peer]

    def kill(self, part):
        self._killed.add(part)
        self._lives.pop(part, None)
        self.process(part).kill()

    async def launch(self, part):
        if part == "postgres":
            await self._postgres.start()
            return
        if part in (*WORKERS, *GATEWAYS):
            self._lives[part] = Life(part, time.time())
            self._record.lives.append(self._lives[part])
        self._processes[part].start()
        self._killed.discard(part)

    def check_running(self):
        """Raises `NotServing` if one has ended by itself."""
        for part, process in self._processes.items():
            if part not in self._killed and process.popen.poll() is not None:
                raise NotServing(f"{part} ended by itself, with status {process.popen.returncode}.")

    def sample_memory(self):
        for part, life in self._lives.items():
            life.memory.append((time.time(), psutil.Process(self._processes[part].popen.pid).memory_info().rss))

    async def until_serving(self, part):
        async def is_serving():
            if part in WORKERS:
                return await _get(self._ports[part], "/readyz") is not None
            return part == "postgres" or listening(self._ports[part])

        await self._until(is_serving, f"{part} does not serve")

    async def until_cluster_is_whole(self):
        """Until every stream has a leader, which says that both its other replicas are current."""

        async def is_whole():
            led = set()
            for node, port in self._monitors.items():
                report = json.loads(await _get(port, "/jsz?streams=true") or "{}")
                for account in report.get("account_details", ()):
                    led.update(_led_and_current(node, account.get("stream_detail", ())))
            return len(led) >= STREAMS

        await self._until(is_whole, "The NATS cluster is not whole")

    async def _until(self, condition, otherwise):
        deadline = time.monotonic() + PATIENCE
        while not await condition():
            self.check_running()
            if time.monotonic() > deadline:
                raise NotServing(f"{otherwise} after {PATIENCE} s.")
            await asyncio.sleep(0.25)

    def _link(self, target, *cuts, tap=Tap):
        """The address of a new link to the port `target`, which each of `cuts` breaks."""
        link = Link(free_port(), target, tap)
        for cut in cuts:
            self._links[cut].append(link)
        return f"127.0.0.1:{link.port}"

    def _add_cluster(self):
        routes = {node: free_port() for node in NODES}
        # Nodes tell each other and their clients where they listen, and those would then go round the links.
        unused = f"127.0.0.1:{free_port()}"
        for node in NODES:
            others = [self._link(routes[other], (node, "nats"), (other, "nats")) for other in NODES if other != node]
            config = {
                "server_name": node,
                "listen": f"127.0.0.1:{self._ports[node]}",
                "http": f"127.0.0.1:{self._monitors[node]}",
                "jetstream": {"store_dir": str(self._folder / node)},
                "cluster": {
                    "name": "soak",
                    "listen": f"127.0.0.1:{routes[node]}",
                    "routes": [f"nats://{address}" for address in others],
                    "advertise": unused,
                    "no_advertise": True,
                },
            }
            path = self._folder / f"{node}.conf"
            path.write_text(json.dumps(config, indent=1))
            self._processes[node] = Process([nats_server(), "-c", path], self._folder / f"{node}.log")

    def _add_client(self, part, command, flag, **variables):
        by_token = {account.token: account for account in self._record.accounts}
        tap = partial(BackendTap, part, by_token, self._random)
        backend = self._link(self._ports["paper"], (part, "paper"), tap=tap)
        postgres = self._link(self._postgres.port, (part, "postgres"))
        direct = urlsplit(self._postgres.url).netloc.partition("@")[2]
        variables["FOLIOCAST_DATABASE_URL"] = self._postgres.url.replace(direct, postgres)
        variables["FOLIOCAST_CONFIG"] = self._accounts_file(part, f"http://{backend}")
        self._add(part, command, flag, **variables)

    def _add(self, part, command, flag, **variables):
        urls = []
        for node in NODES:
            tap = partial(NatsTap, part, node, self._record)
            urls.append("nats://" + self._link(self._ports[node], (part, "nats"), tap=tap))
        environ = clean_environ(self._home, NATS_URL=",".join(urls), FOLIOCAST_REPLICAS=3, **variables)
        arguments = [FOLIOCAST, command, flag, f"127.0.0.1:{self._ports[part]}"]
        self._processes[part] = Process(arguments, self._folder / f"{part}.log", environ)

    def _accounts_file(self, part, url):
        """Each process has its own, because each reaches the backend through its own link."""
        limits = {account.id: msgspec.structs.asdict(account.limits) for account in self._record.accounts}
        if part in WORKERS:
            limits[SPARE_ACCOUNT] = {}
        lines = []
        for account_id, own_limits in limits.items():
            keys = {"url": url, "token_file": f"tokens/{account_id}", **own_limits}
            lines += ["[[account]]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
        path = self._folder / f"{part}.toml"
        path.write_text("\n".join(lines))
        return path


def _led_and_current(node, streams):
    for stream in streams:
        group = stream.get("cluster", {})
        if group.get("leader") == node and [peer["current"] for peer in group.get("replicas", ())] == [True, True]:
            yield stream["name"]


async def _get(port, path):
    """The body of a 200, or None."""
    with contextlib.suppress(aiohttp.ClientError, TimeoutError):
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}{path}", timeout=aiohttp.ClientTimeout(2)) as reply:
            return await reply.text() if reply.status == 200 else None
    return None
