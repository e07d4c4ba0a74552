"""Which faults a run has, in which order, and how each is caused."""

import asyncio
import contextlib
import time

from msgspec.structs import replace

from tests.soak.record import Fault

WORKERS = ("worker-1", "worker-2")
GATEWAYS = ("gateway-1", "gateway-2")
NODES = ("nats-1", "nats-2", "nats-3")

USUAL_TURN = 26
"""Seconds for a fault and the calm after it. A run has as many rounds of all faults as give turns of this length."""
SHORTEST_TURN = 12
"""If a round of all faults would have shorter turns, the run has only one fault of each kind."""


def every_fault():
    parts = (*WORKERS, *GATEWAYS, *NODES, "postgres", "paper")
    faults = [Fault(action, part) for action in ("kill", "freeze") for part in parts]
    faults += [Fault("cut", part, peer) for part in (*WORKERS, *GATEWAYS) for peer in ("nats", "postgres", "paper")]
    faults += [Fault("cut", part, "nats") for part in (*NODES, "paper")]
    return faults


def schedule(seconds, random):
    """The faults of a run of that length, in their order."""
    faults = every_fault()
    if seconds < SHORTEST_TURN * len(faults):
        random.shuffle(faults)
        faults = list({fault.kind: fault for fault in faults}.values())
    rounds = max(1, int(seconds / (USUAL_TURN * len(faults))))
    # A restart would hide a leak. So workers and gateways are killed only at the two ends, and live long in between.
    restarts = [fault for fault in faults if fault.action == "kill" and fault.part in (*WORKERS, *GATEWAYS)]
    others = [fault for fault in faults if fault not in restarts]
    turns = random.sample(restarts, len(restarts))
    silent = {str(fault): random.random() < 0.5 for fault in others}
    for number in range(rounds):
        for fault in _spread_out(others, random):
            # Each link is cut in one way in one round, and in the other way in the next.
            turns.append(replace(fault, is_silent=fault.action == "cut" and silent[str(fault)] == (number % 2 == 0)))
    if rounds > 1:
        turns += [replace(fault) for fault in random.sample(restarts, len(restarts))]
    return turns


def _spread_out(faults, random):
    """Shuffled, with those of the NATS nodes evenly apart, because the cluster takes longest to recover."""
    faults = random.sample(faults, len(faults))
    of_nodes = [fault for fault in faults if fault.part in NODES]
    result = [fault for fault in faults if fault.part not in NODES]
    for number, fault in enumerate(of_nodes):
        result.insert(number * len(faults) // len(of_nodes), fault)
    return result


async def cause_in_turn(faults, seconds, deployment, record, random, before_each):
    """Returns after `seconds`, or later if the parts were slow to come back."""
    turn = seconds / len(faults)
    began = time.monotonic()
    recovering = None
    async with asyncio.TaskGroup() as recoveries:
        for number, fault in enumerate(faults):
            await asyncio.sleep(began + (number + 0.2) * turn - time.monotonic())
            if fault.part in NODES and recovering:
                await recovering  # three replicas survive the loss of only one
            await before_each()
            fault.began = time.time()
            record.faults.append(fault)
            async with _CAUSES[fault.action](fault, deployment):
                await asyncio.sleep(turn * random.uniform(0.35, 0.7))
            recovery = recoveries.create_task(_note_recovery(fault, deployment))
            if fault.part in NODES:
                recovering = recovery
            else:
                await recovery
        await asyncio.sleep(began + seconds - time.monotonic())


async def _note_recovery(fault, deployment):
    await deployment.until_serving(fault.part)
    if fault.part in NODES:
        await deployment.until_cluster_is_whole()
    fault.ended = time.time()


@contextlib.asynccontextmanager
async def _killed(fault, deployment):
    deployment.kill(fault.part)
    try:
        yield
    finally:
        await deployment.launch(fault.part)


@contextlib.asynccontextmanager
async def _frozen(fault, deployment):
    process = deployment.process(fault.part)
    process.freeze()
    try:
        yield
    finally:
        process.thaw()


@contextlib.asynccontextmanager
async def _cut(fault, deployment):
    links = deployment.links(fault.part, fault.peer)
    for link in links:
        if fault.is_silent:
            link.silence()
        else:
            link.close()
    yield
    for link in links:
        await link.open()


_CAUSES = {"kill": _killed, "freeze": _frozen, "cut": _cut}
