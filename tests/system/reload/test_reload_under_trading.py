"""Accounts and tokens change under two workers and two HTTP gateways, which are real processes."""

import asyncio
import signal
import time
from collections import Counter

from paper_backend import accounts
from tests.harness.agent import held, http_agent
from tests.harness.desk import Desk, is_refused
from tests.harness.processes import FOLIOCAST, free_port
from tests.harness.waiting import until

RELOADED = "Read the accounts file again"


class Trader:
    """It trades at each gateway in turn, and after each confirm reads at both."""

    def __init__(self, urls, token):
        self._urls = urls
        self._token = token
        self.trades = 0
        self.sources = Counter()
        self.is_stopping = False

    async def run(self):
        async with http_agent(self._urls[0], self._token) as first, http_agent(self._urls[1], self._token) as second:
            while not self.is_stopping:
                confirmed = await (first, second)[self.trades % 2].trade(symbol="F")
                assert "announced" not in confirmed
                for status in await asyncio.gather(first.status(), second.status()):
                    assert held(status, "F") == self.trades + 1
                    self.sources[status["freshness"]["source"]] += 1
                self.trades += 1


async def test_an_account_comes_one_goes_and_a_token_is_rotated_and_no_other_read_fails_or_is_old(rig):
    desk = Desk(rig, "leaving", "ira", "rotated", "play")
    rig.platform.db.execute("UPDATE accounts SET balance = '1000000000'")
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    urls = [f"http://{address}/mcp" for address in addresses]
    gateways = [rig.spawn(FOLIOCAST, "gateway", "--http", address) for address in addresses]
    workers = await asyncio.gather(rig.worker_process(), rig.worker_process())
    await until(lambda: all("The gateway is at" in gateway.log for gateway in gateways), 60)
    processes = [*workers, *gateways]
    traders = [Trader(urls, "ira-token"), Trader(urls, "play-token")]

    async def trading_goes_on():
        wanted = {trader: trader.trades + 3 for trader in traders}
        await until(lambda: all(trader.trades >= trades for trader, trades in wanted.items()))

    async def reloaded(times):
        await until(lambda: all(process.log.count(RELOADED) >= times for process in processes))

    async def trades_and_the_workers_show_it(token):
        async with http_agent(urls[0], token) as first, http_agent(urls[1], token) as second:
            before = held(await first.status())
            await first.trade()
            assert held(await until(lambda: second.reads_from("snapshot"))) == before + 1

    async def seconds_until_refused(token):
        began = time.monotonic()
        for url in urls:
            await until(lambda url=url: is_refused(url, token), 60)
        return time.monotonic() - began

    async with asyncio.TaskGroup() as group:
        for trader in traders:
            group.create_task(trader.run())
        await trades_and_the_workers_show_it("leaving-token")
        await trades_and_the_workers_show_it("rotated-token")
        await trading_goes_on()

        desk.add("new")
        desk.save()
        await reloaded(1)
        await trades_and_the_workers_show_it("new-token")

        del desk.accounts["leaving"]
        desk.save()
        removed_after = await seconds_until_refused("leaving-token")
        await reloaded(2)
        await trading_goes_on()

        accounts.keep_only_token(rig.platform.db, "id-rotated", "second-token")
        desk.token_file("rotated").write_text("second-token")
        rotated_after = await seconds_until_refused("rotated-token")
        await reloaded(3)
        await trades_and_the_workers_show_it("second-token")

        for process in processes:
            process.popen.send_signal(signal.SIGHUP)
        await reloaded(4)
        await trading_goes_on()
        for trader in traders:
            trader.is_stopping = True

    sources = traders[0].sources + traders[1].sources
    assert set(sources) == {"snapshot"}
    await rig.acknowledged()
    for process in processes:
        assert process.popen.poll() is None
        assert "Traceback" not in process.log
        assert "-token" not in process.log
    print(f"Reads: {sources.total()}. Refused after {removed_after:.1f} s (removed), {rotated_after:.1f} s (rotated).")
