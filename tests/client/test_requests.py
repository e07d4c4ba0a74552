"""Reading and announcing, and how a client is set up."""

import asyncio
import importlib.metadata
import ssl
import time

import psutil
import pytest

from foliocast_client import Client, Event, NatsUnavailable, NoWorker, ReadFailed
from schemas import events, wire
from tests.harness.platform import reply
from tests.harness.processes import free_port
from tests.harness.samples import snapshot
from tests.harness.waiting import until

pytestmark = pytest.mark.nats


async def stand_in(rig, answer):
    """A worker for the account `a` that gives this answer, or with None gives none. Returns its requests."""
    requests = []

    async def respond(message):
        requests.append(message)
        if answer is not None:
            await message.respond(answer)

    await rig.nats.subscribe("foliocast.refresh.a", cb=respond)
    await rig.nats.flush()
    await rig.nats.flush()  # the first PING can overtake the subscription
    return requests


async def test_a_read_after_an_announcement_shows_the_change(rig, client):
    await rig.worker()
    assert (await client.read("paper-001")).account.balance == 100_000
    rig.platform.fill()
    assert (await client.read("paper-001")).account.balance == 100_000
    await client.announce("paper-001", reason="fill")
    assert (await client.read("paper-001")).account.balance == 99_900

    stored = await rig.nats.jetstream().get_msg("foliocast_trades", 1)
    assert wire.decode(stored.data, events.Event).type == "account.changed"
    assert Event.from_json(stored.data).data.reason == "fill"
    assert stored.headers["Content-Type"] == events.CONTENT_TYPE


async def test_max_age_gets_a_change_that_nobody_announced(rig, client):
    await rig.worker()
    await client.read("paper-001")
    rig.platform.fill()
    assert (await client.read("paper-001", max_age=0)).account.balance == 99_900


async def test_without_a_worker_the_stored_snapshot_is_not_passed_off_as_fresh(rig, client):
    worker = await rig.worker_process()
    await rig.settled()
    await worker.terminate()
    with pytest.raises(NoWorker, match="'paper-001' in the namespace 'foliocast'"):
        await client.read("paper-001")


async def test_a_frozen_worker_is_no_worker(rig):
    await stand_in(rig, None)
    async with Client(rig.nats, timeout=0.1) as client:
        with pytest.raises(NoWorker, match=r"within 0\.1 s"):
            await client.read("a")


async def test_a_worker_s_error_has_its_code_and_its_wait(rig, client):
    await rig.worker()
    await rig.settled()
    with rig.platform.answering(reply({}, 429, Retry_After=60)), pytest.raises(ReadFailed) as raised:
        await client.read("paper-001", max_age=0)
    assert raised.value.code == "rate_limited"
    assert 50 < raised.value.retry_after_s <= 61


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda: b"<html>", "not a snapshot"),
        (lambda: b"{}", "not a snapshot"),
        (lambda: wire.encode(snapshot(at=time.time(), account_id="b")), "another account"),
        (lambda: wire.encode(snapshot(at=time.time() - 60)), "went stale"),
    ],
)
async def test_an_answer_that_is_not_the_account_s_fresh_snapshot_is_an_error(rig, client, answer, cause):
    await stand_in(rig, answer())
    with pytest.raises(ReadFailed, match=cause) as raised:
        await client.read("a")
    assert raised.value.code == "bad_reply"


async def test_a_server_that_is_lost_during_a_read_is_not_blamed_on_the_worker(rig):
    requests = await stand_in(rig, None)
    async with Client(rig.server.url, timeout=3) as client:
        read = asyncio.create_task(client.read("a"))
        await until(lambda: requests)
        rig.server.kill()
        with pytest.raises(NatsUnavailable, match="lost"):
            await read


async def test_an_announcement_that_no_stream_stores_is_an_error(server):
    async with Client(server.url, namespace="nobody", timeout=0.5) as client:
        with pytest.raises(NatsUnavailable, match="namespace 'nobody'"):
            await client.announce("a")


async def test_an_announcement_that_the_stream_refuses_gives_the_reason(rig, client):
    await rig.nats.jetstream().add_stream(name="foliocast_trades", subjects=["foliocast.trades.*"], max_msg_size=10)
    with pytest.raises(NatsUnavailable, match="10054"):
        await client.announce("a")


async def test_the_namespace_and_an_odd_id_are_honoured(rig):
    account_id = "café.* >"
    rig.with_accounts({account_id: "odd"})
    await rig.worker(FOLIOCAST_NAMESPACE="desk")
    async with Client.from_env(rig.environ(FOLIOCAST_NAMESPACE="desk")) as client:
        await client.announce(account_id)
        assert (await client.read(account_id)).freshness.event_seq == 1
        assert (await anext(client.watch(account_id))).snapshot.account.account_id == account_id


async def test_the_user_s_own_connection_is_left_open(rig):
    await rig.worker()
    async with Client(rig.nats) as client:
        await client.read("paper-001")
    assert rig.nats.is_connected


async def test_a_server_that_is_away_is_named_without_the_password():
    port = free_port()
    async with Client(f"nats://user:secret@127.0.0.1:{port}") as client:
        with pytest.raises(NatsUnavailable, match=f"Cannot reach NATS at nats://127.0.0.1:{port}") as raised:
            await client.read("a")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("server", [{"authorization": {"user": "u", "password": "right"}}], indirect=True)
async def test_a_refused_login_is_an_error_at_once_and_leaves_no_socket(server):
    refused = Client(server.url, user="u", password="wrong")
    with pytest.raises(NatsUnavailable, match="refused the login"):
        await refused.__aenter__()
    await until(lambda: all(each.raddr[1:] != (server.port,) for each in psutil.Process().net_connections()))
    async with Client(f"u:right@127.0.0.1:{server.port}") as client:
        with pytest.raises(NoWorker):
            await client.read("a")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"NATS_URL": ""}, "NATS_URL is not set"),
        ({"NATS_URL": "http://127.0.0.1"}, "A NATS URL looks like"),
        ({"NATS_URL": "nats://user:secret@127.0.0.1:port"}, "A NATS URL looks like"),
        ({"NATS_URL": ","}, "A NATS URL looks like"),
        ({"FOLIOCAST_NAMESPACE": "a.b"}, "A namespace is"),
        ({"FOLIOCAST_NATS_DOMAIN": "a b"}, "A JetStream domain is"),
        ({"NATS_CREDS": "missing.creds"}, "NATS_CREDS.*No such file"),
        ({"NATS_CREDS": __file__.replace("test_requests", "conftest")}, "NATS_CREDS.*JWT"),
        ({"NATS_CA": __file__}, "NATS_CA must be"),
        ({"NATS_CERT": __file__}, "NATS_CERT and NATS_KEY must be"),
        ({"NATS_KEY": __file__}, "NATS_CERT must be too"),
    ],
)
def test_a_wrong_setting_is_refused_before_any_connection(variables, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        Client.from_env({"NATS_URL": "nats://127.0.0.1:1", **variables})
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("variables", [{}, {"NATS_CREDS": "missing.creds", "NATS_CA": "missing.pem"}])
async def test_the_user_s_own_connection_takes_only_its_names_from_the_environment(rig, variables):
    async with Client.from_env({"FOLIOCAST_NAMESPACE": "desk", **variables}, nats=rig.nats) as client:
        with pytest.raises(NoWorker, match="namespace 'desk'"):
            await client.read("a")


async def test_a_variable_that_an_option_outranks_is_not_read(server):
    async with Client.from_env({"NATS_CA": "missing.pem"}, nats=server.url, tls=None) as client:
        with pytest.raises(NoWorker):
            await client.read("a")


@pytest.mark.parametrize(("scheme", "tls"), [("tls", None), ("nats", ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))])
async def test_tls_that_is_asked_for_is_never_left_out(server, monkeypatch, scheme, tls):
    url = f"{scheme}://127.0.0.1:{server.port}"
    async with Client(url, tls=tls) as client:
        with pytest.raises(NatsUnavailable, match="Cannot reach"):
            await client.read("a")
    monkeypatch.setattr(importlib.metadata, "version", lambda _: "2.16.0")
    with pytest.raises(ValueError, match=r"nats-py>=2\.17"):
        Client(url, tls=tls)


async def test_wrong_arguments_are_refused_at_the_call(rig, client):
    for account_id in "", None:  # a setting that is missing must not mean every account
        with pytest.raises(ValueError, match="account id"):
            client.watch(account_id)
    with pytest.raises(ValueError, match="max_age"):
        await client.read("a", max_age=float("nan"))
    with pytest.raises(TypeError, match="namspace"):
        Client(rig.server.url, namspace="desk")
    with pytest.raises(TypeError, match="token"):
        Client(rig.nats, token="t")
    with pytest.raises(RuntimeError, match="async with"):
        await Client(rig.server.url).read("a")
