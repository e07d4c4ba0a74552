"""`scripts/soak`. It exits with 0 after a pass, 1 after a violation, 2 if it cannot run, and 130 if interrupted."""

import argparse
import asyncio
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import uvloop

from tests.harness.postgres import running_postgres
from tests.harness.postgres_programs import find_programs
from tests.soak.checks import check
from tests.soak.deployment import nats_server
from tests.soak.record import Record
from tests.soak.report import fault_lines, report
from tests.soak.run import Run

SHORTEST_MINUTES = 2
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def read_arguments():
    description = "Trade on a whole deployment while its parts fail in turn, and check the guarantees."
    parser = argparse.ArgumentParser(prog="scripts/soak", description=description)
    parser.add_argument("--minutes", type=float, default=30, help="how long the faults go on (default: 30)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="picks the faults and the trades")
    parser.add_argument("--keep", action="store_true", help="keep the logs and the record also after a pass")
    arguments = parser.parse_args()
    if not SHORTEST_MINUTES <= arguments.minutes <= 240:
        parser.error(f"--minutes must be from {SHORTEST_MINUTES}, which fits each kind of fault, to 240.")
    if find_programs() is None:
        parser.error("PostgreSQL is missing. Run scripts/setup dev, or set POSTGRES_BIN.")
    if nats_version().startswith("v2.9."):
        parser.error(
            "A cluster of nats-server 2.9 cannot keep G3 and G7. Run scripts/setup dev to get a current one, "
            "or set FOLIOCAST_NATS_SERVER to its path."
        )
    return arguments


def nats_version():
    return subprocess.run([nats_server(), "--version"], capture_output=True, text=True, check=True).stdout.split()[-1]


async def run_until_stopped(run):
    """A signal cancels the run once, and later ones leave it to end its processes."""
    task = asyncio.current_task()
    for number in STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    return await run.run()


def main():
    arguments = read_arguments()
    folder = Path(tempfile.mkdtemp(prefix="foliocast-soak-"))
    print(f"Soak of {arguments.minutes:g} minutes with seed {arguments.seed}, on nats-server {nats_version()}.")
    print(f"The logs are written to {folder}.", flush=True)
    record = Record()
    try:
        with running_postgres() as postgres:
            run = Run(record, folder, postgres, arguments.minutes, arguments.seed)
            is_complete = uvloop.run(run_until_stopped(run))
    except (asyncio.CancelledError, KeyboardInterrupt):
        print(f"Interrupted. The logs are in {folder}.")
        return 130
    finally:
        (folder / "record.json").write_bytes(msgspec.json.encode(record))
        (folder / "faults.log").write_text("".join(f"{line}\n" for line in fault_lines(record)))
    failures = record.troubles
    if is_complete:
        findings = check(record)
        failures = findings.failures()
        print(report(record, findings))
    else:
        print(*failures, sep="\n")
    if failures or arguments.keep:
        (folder / "violations.log").write_text("".join(f"{failure}\n" for failure in failures))
        print(f"The logs, the faults, the violations and all that was seen are in {folder}.")
    else:
        shutil.rmtree(folder)
    print("FAILED" if failures else "Passed.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
