"""The CPU time of reading a broker's positions export."""

import time

from backends.holdings_file.reading import read_export
from benchmarks.lab import Result


def seconds_to_read(path, rows):
    path.write_text("Symbol,Quantity,Price\n" + "".join(f"S{number},10,12.5\n" for number in range(rows)))
    began = time.process_time()
    read_export(path)
    return time.process_time() - began


async def long_exports(lab, quick):
    rows = 20 if quick else 2000
    seconds_to_read(lab.folder / "first.csv", 1)  # loads what the reader needs
    short = seconds_to_read(lab.folder / "short.csv", rows)
    long = seconds_to_read(lab.folder / "long.csv", 10 * rows)
    yield Result(
        f"Reading an export of {10 * rows:,} rows",
        f"at most 12 times as long as {rows:,}",
        f"{long:.2f} s: {long / short:.1f} times",
        long <= 12 * short,
    )
