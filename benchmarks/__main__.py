"""Prints the table of docs/performance.md. It fails only if something does not work, never for a time."""

import argparse
import asyncio
from pathlib import Path

import uvloop

from benchmarks import (
    accounts,
    chart,
    cost,
    embedded,
    exports,
    fixture,
    gate,
    groups,
    history,
    latency,
    market,
    over_http,
    page,
    paper,
    replay,
    scale,
)
from benchmarks.lab import laboratory

MEASUREMENTS = {
    function.__name__: function
    for function in (
        latency.warm_reads,
        latency.after_a_change,
        latency.trading_rounds,
        gate.gate_cost,
        over_http.http_reads,
        embedded.start_up,
        embedded.stack_memory,
        embedded.tool_listing,
        groups.group_reads,
        cost.readers,
        cost.two_workers,
        scale.backlog,
        accounts.many_accounts,
        accounts.ten_thousand_accounts,
        scale.many_positions,
        paper.paper_ledger,
        market.market_searches,
        exports.long_exports,
        replay.long_recordings,
        history.changes_size,
        history.long_histories,
        history.database_outage,
        page.web_page,
        fixture.pytest_fixture,
        cost.soak,
    )
}


async def measure(names, options):
    for name in names:
        async with laboratory() as lab:
            async for result in MEASUREMENTS[name](lab, options.quick):
                verdict = "" if result.met is None or options.quick else "yes" if result.met else "**no**"
                print(f"| {result.measure} | {result.target} | {result.measured} | {verdict} |", flush=True)
            if options.chart and name == "warm_reads":
                options.chart.write_text(chart.bars(lab.medians))


async def main(options):
    print("| Measure | Target | Measured | Met |\n|---|---|---|---|")
    names = options.only or list(MEASUREMENTS)
    # A quick run's times mean nothing, so its measurements overlap. The soak must find its gateway alone.
    overlapping = [name for name in names if options.quick and name != "soak"]
    queue = iter(overlapping)
    await asyncio.gather(*(measure(queue, options) for _ in range(3)))
    await measure([name for name in names if name not in overlapping], options)


parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
parser.add_argument("--quick", action="store_true", help="only see that it works, in about two minutes")
parser.add_argument("--only", nargs="+", choices=MEASUREMENTS)
parser.add_argument("--chart", type=Path, help="write the chart to this SVG file")
uvloop.run(main(parser.parse_args()))
