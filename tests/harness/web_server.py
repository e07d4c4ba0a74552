"""`foliocast web`, in this process or as one of its own."""

import asyncio
import contextlib
import io
import re

from foliocast.commands.web import serve_page
from foliocast.settings import read_settings
from tests.harness.processes import FOLIOCAST, Process
from tests.harness.waiting import until


async def serve_web(rig, *, opens_browser=False, **variables):
    """The link that it prints. It runs as long as the rig."""
    settings = read_settings(rig.environ(**variables))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        task = asyncio.create_task(serve_page(settings, ("127.0.0.1", 0), opens_browser=opens_browser))
        rig.stack.push_async_callback(asyncio.wait, [task])
        rig.stack.callback(task.cancel)
        await until(lambda: printed.getvalue() or task.done())
    return task.result() if task.done() else printed.getvalue().strip()


@contextlib.asynccontextmanager
async def web_process(folder, environ, *arguments, program=FOLIOCAST):
    """Yields the process and its link."""
    process = Process([program, "web", "--no-open", *arguments], folder / "web.log", environ, cwd=folder).start()

    def link():
        assert process.popen.poll() is None, process.log
        return re.search(r"^(http://\S+\?key=\S+)\n", process.log, re.MULTILINE)

    try:
        yield process, (await until(link, 90))[1]
    except Exception:
        print(process.log)
        raise
    finally:
        try:
            await process.terminate()
        finally:
            process.kill()


async def started_site(site, **variables):
    """The page's link, once a worker and the page's server run."""
    await site.worker()
    return await serve_web(site, **variables)
