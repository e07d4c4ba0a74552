"""A worker and an HTTP gateway in this process, which take up changes of the accounts file."""

import asyncio
import contextlib

import nats.errors
from prometheus_client import REGISTRY

from foliocast.commands import gateway, worker
from foliocast.settings import read_settings
from tests.harness.desk import is_refused
from tests.harness.processes import free_port, listening
from tests.harness.waiting import until


def metric(name, **labels):
    return REGISTRY.get_sample_value(f"foliocast_config_{name}", labels)


def start(rig, command):
    task = asyncio.create_task(command)
    rig.stack.push_async_callback(asyncio.wait, [task])
    rig.stack.callback(task.cancel)
    return task


async def start_worker(rig):
    task = start(rig, worker.work(read_settings(rig.environ()), None, None))
    await rig.settled(account_id="id-ira")
    await rig.settled(account_id="id-play")
    return task


async def start_gateway(rig):
    port = free_port()
    start(rig, gateway.on_http(read_settings(rig.environ()), ("127.0.0.1", port), None))
    await until(lambda: listening(port))
    return f"http://127.0.0.1:{port}/mcp"


async def accepted(url, token):
    async def is_accepted():
        return not await is_refused(url, token)

    await until(is_accepted)


async def saved(desk, readers=1):
    """Returns once that many workers and gateways have taken it up."""
    wanted = metric("reloads_total", outcome="applied") + readers
    desk.save()
    await until(lambda: metric("reloads_total", outcome="applied") >= wanted)


async def no_worker_has(rig, name):
    try:
        await rig.refresh(account_id=f"id-{name}")
    except nats.errors.NoRespondersError:
        return True
    return False


async def is_given_up(rig, name):
    """A request that is on its way while the worker unsubscribes gets no answer, and so tells nothing."""
    with contextlib.suppress(TimeoutError):
        return await asyncio.wait_for(no_worker_has(rig, name), 1)
    return False
