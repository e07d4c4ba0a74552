"""The soak's turns have every fault that they should, and its links do what a cut says."""

import asyncio
import contextlib
from random import Random

import aiohttp
import pytest

from tests.harness.processes import free_port
from tests.harness.waiting import until
from tests.soak.example import example
from tests.soak.faults import GATEWAYS, WORKERS, every_fault, schedule
from tests.soak.links import Link
from tests.soak.record import API
from tests.soak.taps import BackendTap, NatsTap


def targets(faults):
    return {(fault.action, fault.part, fault.peer) for fault in faults}


@pytest.mark.parametrize("seed", range(5))
def test_the_shortest_run_has_each_kind_of_fault(seed):
    assert {fault.kind for fault in schedule(120, Random(seed))} == {fault.kind for fault in every_fault()}


@pytest.mark.parametrize("minutes", [10, 30])
def test_a_long_run_has_each_fault_of_each_part(minutes):
    assert targets(schedule(60 * minutes, Random(1))) == targets(every_fault())


def test_the_full_run_cuts_each_link_in_both_ways():
    cuts = [fault for fault in schedule(1800, Random(1)) if fault.action == "cut"]
    assert targets(fault for fault in cuts if fault.is_silent) == targets(cuts)
    assert targets(fault for fault in cuts if not fault.is_silent) == targets(cuts)


@pytest.mark.parametrize("part", [*WORKERS, *GATEWAYS])
def test_in_the_full_run_a_process_lives_over_twenty_minutes_between_its_kills(part):
    faults = schedule(1800, Random(1))
    first, last = [turn for turn, fault in enumerate(faults) if (fault.action, fault.part) == ("kill", part)]
    assert (last - first) / len(faults) > 20 / 30


@pytest.fixture
def received():
    return bytearray()


@pytest.fixture
async def link(received):
    """Its server keeps what it gets, and answers each HTTP request."""

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            while data := await reader.read(1000):
                received.extend(data)
                if data.endswith(b"\r\n\r\n"):
                    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        link = Link(free_port(), server.sockets[0].getsockname()[1])
        await link.open()
        yield link
        link.close()


async def test_a_silent_link_holds_data_back_until_it_is_mended(link, received):
    record = example()
    link.new_tap = lambda: NatsTap("new", "nats-1", record)
    link.silence()
    _, writer = await asyncio.open_connection("127.0.0.1", link.port)
    writer.write(b"late")
    writer.close()
    await until(lambda: record.nats_connections[-1].part == "new")
    assert not received
    await link.open()
    await until(lambda: received == b"late")


async def test_a_closed_link_ends_its_connections_and_refuses_new_ones(link, received):
    reader, writer = await asyncio.open_connection("127.0.0.1", link.port)
    writer.write(b"early")
    await until(lambda: received)
    link.close()
    with contextlib.closing(writer), contextlib.suppress(ConnectionResetError):
        assert await reader.read() == b""
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection("127.0.0.1", link.port)


async def test_a_request_is_noted_under_its_token_s_account(link):
    [account] = example().accounts
    link.new_tap = lambda: BackendTap("gateway-2", {account.token: account}, Random(1))
    url = f"http://127.0.0.1:{link.port}{API}/trades/x?y=1"
    async with aiohttp.request("DELETE", url, headers={"Authorization": f"Bearer {account.token}"}) as reply:
        await reply.read()
    noted = account.requests[-1]
    assert (noted.sender, noted.method, noted.path) == ("gateway-2", "DELETE", "/trades/x")
    assert (noted.status, noted.reply) == (200, "{}")


def test_a_secret_is_found_that_goes_to_nats_in_two_pieces():
    record = example()
    tap = NatsTap("worker-1", "nats-1", record)
    tap.from_client(b"PUB a 9\r\nthe-")
    assert not record.nats_connections[-1].has_leaked
    tap.from_client(b"token\r\n")
    assert record.nats_connections[-1].has_leaked
