"""What `foliocast gateway --http` runs, in the test's own process, which saves seconds of imports."""

import asyncio

from foliocast.commands.gateway import on_http
from foliocast.settings import read_settings
from tests.harness.processes import listening
from tests.harness.waiting import until


async def http_gateway_here(rig, port):
    """Its URL. Requests wait on the socket until it is ready."""
    task = asyncio.create_task(on_http(read_settings(rig.environ()), ("127.0.0.1", port), None))
    rig.stack.push_async_callback(asyncio.wait, [task])
    rig.stack.callback(task.cancel)
    await until(lambda: task.done() or listening(port))
    assert not task.done(), task.exception()
    return f"http://127.0.0.1:{port}/mcp"
