from backends.fanout import fetch
from backends.registry import BROKERS
from runtime.variables import Variables
from schemas import wire
from schemas.errors import Failure
from schemas.rules.assembly import assemble
from schemas.times import UtcTime
from tests.harness.agent import exact


def login_of(stand_in, **variables):
    return BROKERS[stand_in.name].read_login(Variables(stand_in.variables | variables), None)


def adapter_of(stand_in, pool, **variables):
    return BROKERS[stand_in.name].backend(login_of(stand_in, **variables), pool, stand_in.clock)


async def snapshot_of(backend):
    """As a subscriber would parse it."""
    return exact(wire.encode(assemble(*await fetch(backend), began=UtcTime.at(0), ttl=10, event=None)))


async def failure_of(call):
    try:
        await call
    except Failure as failure:
        return failure
    raise AssertionError("it did not fail")


def pick(row, *names):
    return tuple(row[name] for name in names)


def warnings_of(snapshot):
    return [warning["code"] for warning in snapshot["summary"]["warnings"]]
