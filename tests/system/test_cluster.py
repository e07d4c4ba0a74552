"""The three-node cluster of examples/cluster, run from those very files, and NATS_CREDS."""

import asyncio
import base64
import contextlib
import json
import os
import ssl
import subprocess
import time

import nats
import nkeys
import pytest

from foliocast_client import Client, FoliocastError, NatsUnavailable
from paper_backend import accounts, database
from tests.harness.agent import exact, held
from tests.harness.client import first, with_cash
from tests.harness.platform import TOKEN
from tests.harness.processes import FOLIOCAST, ROOT, NatsServer, Process, free_port, listening, nats_program
from tests.harness.waiting import until

pytestmark = pytest.mark.nats

EXAMPLE = ROOT / "examples" / "cluster"
ROLES = ("worker", "gateway", "paper", "operator", "subscriber")


class Cluster:
    def __init__(self, folder):
        subprocess.run([EXAMPLE / "make-certs"], cwd=folder, check=True, capture_output=True)
        self.certs = folder / "certs"
        self.ports = [free_port() for _ in range(3)]
        routes = [free_port() for _ in range(3)]
        shared = {f"ROUTE_{n}": f"nats://127.0.0.1:{port}" for n, port in enumerate(routes, 1)}
        shared |= {f"{role.upper()}_PASSWORD": f"secret-of-{role}" for role in ROLES}
        self.nodes = {}
        for number, (port, route) in enumerate(zip(self.ports, routes, strict=True), 1):
            own = {"NODE_NAME": f"n{number}", "STORE_DIR": f"store{number}"}
            own |= {"CLIENT_ADDRESS": f"127.0.0.1:{port}", "ROUTE_ADDRESS": f"127.0.0.1:{route}"}
            command = [nats_program(), "-c", str(EXAMPLE / "node.conf")]
            self.nodes[f"n{number}"] = Process(command, folder / f"n{number}.log", os.environ | shared | own, folder)

    def urls(self, role):
        return [f"tls://{role}:secret-of-{role}@127.0.0.1:{port}" for port in self.ports]

    def variables(self, role):
        files = {"NATS_CA": "ca.pem", "NATS_CERT": "client.pem", "NATS_KEY": "client-key.pem"}
        urls = ",".join(self.urls(role))
        return {"NATS_URL": urls, "FOLIOCAST_REPLICAS": 3, **{name: self.certs / file for name, file in files.items()}}

    def options(self, role):
        tls = ssl.create_default_context(cafile=self.certs / "ca.pem")
        tls.load_cert_chain(self.certs / "client.pem", self.certs / "client-key.pem")
        return {"servers": self.urls(role), "tls": tls}


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path)
    for node in cluster.nodes.values():
        node.start()
    yield cluster
    for node in cluster.nodes.values():
        node.kill()


async def healthy(rig, stream):
    """The stream's leader, once its three replicas are current."""

    async def leader():
        with contextlib.suppress(nats.errors.Error, TimeoutError):
            group = (await rig.nats.jetstream(timeout=1).stream_info(stream)).cluster
            return [peer.current for peer in group.replicas or ()] == [True, True] and group.leader

    return await until(leader, 60)


@pytest.mark.parametrize("stream", ["foliocast_trades", "KV_foliocast_snapshots"])
@pytest.mark.timeout(300)
async def test_reads_go_on_and_none_is_old_when_a_leader_is_killed(rig, cluster, stream):
    rig.platform.db.execute("UPDATE accounts SET balance = '1000000000'")  # it trades for as long as the election takes
    workers = await asyncio.gather(*(rig.worker_process(**cluster.variables("worker")) for _ in range(2)))
    await rig.connect(**cluster.options("worker"), inbox_prefix="foliocast.inbox.worker")
    variables = cluster.variables("gateway")
    shares = 0
    normal_reads = 0
    async with rig.agent_process(**variables) as trader, rig.agent_process(**variables) as other:
        for agent in trader, other:
            await until(lambda: agent.reads_from("snapshot"), 60)  # noqa: B023
        await healthy(rig, "KV_foliocast_leases")
        cluster.nodes[await healthy(rig, stream)].kill()
        while normal_reads < 3:
            announced = (await trader.trade()).get("announced", True)
            shares += 1
            own, seen = await asyncio.gather(trader.status(), other.status())
            assert held(own) == shares
            assert held(seen) == shares or not announced
            if own["freshness"]["source"] == seen["freshness"]["source"] == "snapshot":
                normal_reads += 1
    logs = "".join(worker.log for worker in workers) + (rig.folder / "gateway.log").read_text()
    assert "permissions violation" not in logs.lower()
    assert "secret-of" not in logs


@pytest.mark.timeout(300)
async def test_of_100_trades_that_two_announce_at_once_none_is_unannounced_and_no_read_is_direct(rig, cluster):
    """The gateway and the paper backend's outbox publish each event under the same id, at nearly the same moment."""
    with contextlib.closing(database.connect(rig.folder / "home" / "paper.db")) as db:
        accounts.open_account(db, TOKEN, "simulated", time.time())
    port = free_port()
    rig.variables["TRADING_API_URL"] = f"http://127.0.0.1:{port}"
    paper = rig.spawn(FOLIOCAST, "paper", "--listen", f"127.0.0.1:{port}", **cluster.variables("paper"))
    await until(lambda: listening(port), 60)
    await rig.worker_process(**cluster.variables("worker"))
    await rig.connect(**cluster.options("worker"), inbox_prefix="foliocast.inbox.worker")
    for stream in "foliocast_trades", "KV_foliocast_snapshots", "KV_foliocast_leases", "KV_foliocast_tokens":
        await healthy(rig, stream)
    unannounced = 0
    sources = set()
    async with rig.agent(**cluster.variables("gateway")) as agent:
        await until(lambda: agent.reads_from("snapshot"), 60)
        for shares in range(1, 101):
            if "announced" in await agent.trade(symbol="F"):
                unannounced += 1
            status = await agent.status()
            assert held(status, "F") == shares
            sources.add(status["freshness"]["source"])
    assert unannounced == 0
    assert sources == {"snapshot"}
    assert "duplicate" not in paper.log


@pytest.mark.parametrize(
    ("role", "subject"),
    [
        ("worker", "$JS.ACK._.ACCOUNTHASH.foliocast_trades.foliocast_workers.1.2.3.1779804873000000000.0"),
        ("gateway", "$JS.FC._.ACCOUNTHASH.KV_foliocast_snapshots.watcher.abcd"),
        ("subscriber", "$JS.FC._.ACCOUNTHASH.KV_foliocast_snapshots.watcher.abcd"),
    ],
)
async def test_a_role_may_answer_the_reply_subjects_that_name_a_domain_and_an_account(rig, tmp_path, role, subject):
    config = tmp_path / "users.conf"
    port = free_port()
    config.write_text(f"listen: 127.0.0.1:{port}\n" + (EXAMPLE / "users.conf").read_text())
    rig.spawn(nats_program(), "-c", config, **{f"{name.upper()}_PASSWORD": "secret" for name in ROLES})
    await until(lambda: listening(port))
    errors = asyncio.Queue()
    async with await nats.connect(f"nats://{role}:secret@127.0.0.1:{port}", error_cb=errors.put) as connection:
        await connection.publish(subject)
        await connection.publish("forbidden")
        first_error = await errors.get()
    assert 'publish to "forbidden"' in str(first_error)


async def test_each_role_can_do_its_job_and_no_other_s(rig, cluster):
    await rig.worker_process(**cluster.variables("worker"))
    await rig.connect(**cluster.options("subscriber"))
    await rig.settled()
    seen = await rig.watch()
    async with rig.agent(**cluster.variables("gateway")) as agent:
        assert "announced" not in await agent.trade("buy", 2)
    await until(lambda: seen and held(seen[-1]) == 2)
    assert held(await rig.refresh()) == 2

    forbidden = {
        "subscriber": ["$KV.foliocast_snapshots.a", "foliocast.trades.a", "$JS.API.STREAM.MSG.GET.KV_foliocast_tokens"],
        "gateway": ["$KV.foliocast_snapshots.a", "$KV.foliocast_tokens.a", "$KV.foliocast_leases.a"],
        "paper": ["$JS.API.STREAM.MSG.GET.KV_foliocast_snapshots"],
        "worker": ["$JS.API.STREAM.DELETE.foliocast_trades", "$JS.API.STREAM.PURGE.foliocast_trades"],
        "operator": [
            "$KV.foliocast_snapshots.a",
            "foliocast.trades.a",
            "$JS.API.STREAM.MSG.GET.KV_foliocast_snapshots",
        ],
    }
    for role, subjects in forbidden.items():
        errors = asyncio.Queue()

        async def note(error, errors=errors):
            errors.put_nowait(str(error))

        connection = await nats.connect(**cluster.options(role), error_cb=note)
        for subject in subjects:
            await connection.publish(subject)
            assert f'publish to "{subject}"'.lower() in await errors.get()
        await connection.subscribe("foliocast.inbox.>")
        assert "permissions violation for subscription" in await errors.get()
        await connection.close()


async def test_the_python_client_needs_only_a_subscriber_s_permissions_and_outlives_its_node(rig, cluster):
    await rig.worker_process(**cluster.variables("worker"))
    environ = rig.environ(**cluster.variables("subscriber"))
    async with Client.from_env(environ, timeout=3, dont_randomize=True) as client:
        updates = client.watch("paper-001")
        await first(updates, with_cash(100_000))
        with pytest.raises(NatsUnavailable, match=r"does not allow.*foliocast\.trades"):
            await client.announce("paper-001")
        await rig.connect(**cluster.options("worker"), inbox_prefix="foliocast.inbox.worker")
        for stream in "foliocast_trades", "KV_foliocast_snapshots", "KV_foliocast_leases":
            await healthy(rig, stream)
        cluster.nodes["n1"].kill()
        rig.platform.fill()

        async def read():
            with contextlib.suppress(FoliocastError):
                return await client.read("paper-001", max_age=0)

        await until(read, 60)
        await first(updates, with_cash(99_900))


class Entity:
    """An operator, an account or a user of NATS's decentralised authentication."""

    def __init__(self, prefix):
        self.seed = nkeys.encode_seed(os.urandom(32), prefix)
        self.keys = nkeys.from_seed(bytearray(self.seed))
        self.name = self.keys.public_key.decode()

    def issue(self, subject, **claims):
        def encoded(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

        body = {"iss": self.name, "sub": subject.name, "iat": 1, "nats": {"version": 2, **claims}}
        text = ".".join(encoded(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, body))
        return f"{text}.{encoded(self.keys.sign(text.encode()))}"


async def test_a_credentials_file_logs_in(rig, tmp_path):
    operator = Entity(nkeys.PREFIX_BYTE_OPERATOR)
    user = Entity(nkeys.PREFIX_BYTE_USER)
    system = Entity(nkeys.PREFIX_BYTE_ACCOUNT)
    account = Entity(nkeys.PREFIX_BYTE_ACCOUNT)
    unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
    limits = unlimited | dict.fromkeys(["conn", "disk_storage", "streams", "consumer"], -1)
    accounts = {
        account.name: operator.issue(account, type="account", limits=limits),
        system.name: operator.issue(system, type="account"),
    }
    trust = {"operator": operator.issue(operator, type="operator"), "system_account": system.name}
    server = NatsServer(tmp_path / "guarded", resolver="MEMORY", resolver_preload=accounts, **trust)
    rig.stack.callback(server.kill)
    await server.up()
    parts = {"NATS USER JWT": account.issue(user, type="user", **unlimited), "USER NKEY SEED": user.seed.decode()}
    creds = tmp_path / "user.creds"
    creds.write_text(
        "".join(f"-----BEGIN {name}-----\n{text}\n------END {name}------\n\n" for name, text in parts.items())
    )

    rig.variables["NATS_URL"] = server.url
    refused = await rig.run("status", "--json")
    assert exact(refused.stdout)["freshness"]["source"] == "direct"
    assert "Authorization Violation" in refused.stderr
    await rig.worker_process(NATS_CREDS=creds)
    await rig.connect(servers=server.url, user_credentials=str(creds))
    async with rig.agent(NATS_CREDS=creds) as agent:
        await agent.trade("buy", 2)
    await rig.shows(2)
    async with Client.from_env(rig.environ(NATS_CREDS=creds)) as client:
        assert (await client.read("paper-001")).stock_positions[0].quantity == 2
