"""What `foliocast doctor` says of NATS, and of each account's backend and worker."""

import asyncio
import contextlib
import time

from backends.fanout import fetch_snapshot
from backends.http import HttpPool
from backends.origin import origin_of, same_backend
from backends.protocol import Backend
from foliocast.bootstrap import wiring
from foliocast.commands.doctor.clocks import ClockReadings
from foliocast.commands.doctor.report import Report
from foliocast.settings import AccountSettings, Settings
from portfolio.origin_check import ADVICE
from schemas.errors import Failure, NatsUnavailable, Problem
from schemas.refresh import RefreshRequest
from schemas.rules.verifying import same_holdings
from schemas.snapshot import Snapshot
from schemas.times import UtcTime
from snapshot_store import NatsStore

OLDEST_NATS = (2, 9, 10)
OLDEST_NATS_WITH_REPLICAS = (2, 10, 0)
RACING_WRITES = (
    "With replicas, nats-server 2.9 lets two racing writes both pass. So a snapshot can replace a newer one, and the "
    "workers can exceed their budget. Upgrade it."
)
ACCOUNTS_AT_ONCE = 16


async def check_nats(store: NatsStore, report: Report) -> bool:
    """Returns whether NATS can be used."""
    connection = store.connection
    address = connection.options.address
    await connection.open()
    if not connection.connected:
        advice = "Start it, check NATS_URL and its credentials, or unset NATS_URL to use the embedded server."
        report.add("FAIL", "NATS", f"Cannot reach NATS at {address} ({connection.last_error}). {advice}")
        return False
    if connection.version < OLDEST_NATS:
        report.add("warn", "NATS", "nats-server is older than 2.9.10, the oldest that is supported. Upgrade it.")
    if connection.options.replicas > 1 and connection.version < OLDEST_NATS_WITH_REPLICAS:
        report.add("warn", "NATS", RACING_WRITES)
    try:
        await store.create()
    except NatsUnavailable as error:
        report.add("FAIL", "JetStream", str(error))
        return False
    version = ".".join(str(part) for part in connection.version)
    report.add("ok", "NATS", f"{address}, version {version}, with JetStream.")
    return True


async def check_accounts(settings: Settings, store: NatsStore | None, report: Report) -> None:
    """Without a `store`, no worker is asked."""
    pool = HttpPool()
    clocks = ClockReadings()
    slots = asyncio.Semaphore(ACCOUNTS_AT_ONCE)
    timeout = settings.service.timeout

    async def check(account: AccountSettings) -> None:
        async with slots:
            backend = wiring.backend(account, pool)
            account_id = await _check_backend(account, backend, timeout, report)
            if account_id and store is not None:
                await _check_worker(account.label, account_id, backend, store, timeout, clocks, report)

    try:
        await asyncio.gather(*map(check, settings.accounts))
    finally:
        await pool.close()
    clocks.add_servers(pool)
    report.extend(clocks.findings())


async def _check_backend(account: AccountSettings, backend: Backend, timeout: float, report: Report) -> str | None:
    """Returns the account's id, if the backend told it."""
    try:
        async with asyncio.timeout(timeout):
            account_id = await backend.identify()
    except TimeoutError:
        report.add("FAIL", "backend", f"{account.label}: no answer within {timeout:g} s. Check that the backend is up.")
        return None
    except Failure as failure:
        check = "token" if failure.code == "unauthorized" else "backend"
        report.add("FAIL", check, f"{account.label}: {failure}")
        return None
    report.add("ok", "backend", f"It answers for {_named(account_id, account.label)}.")
    return account_id


def _named(account_id: str, label: str) -> str:
    return account_id if label == account_id else f"{account_id} ({label})"


async def _check_worker(
    label: str,
    account_id: str,
    backend: Backend,
    store: NatsStore,
    timeout: float,
    clocks: ClockReadings,
    report: Report,
) -> None:
    """Have a worker rebuild the snapshot. Its timestamps then show the worker's clock and the NATS server's."""
    named = _named(account_id, label)
    asked_at = time.time()
    try:
        result = await store.refresh(account_id, RefreshRequest(max_age_s=0, must_store=True), timeout + 1)
    except NatsUnavailable:
        advice = "Run `foliocast worker` with the same NATS_URL, namespace and account."
        report.add("FAIL", "worker", f"No worker serves {named}, so each read calls the backend. {advice}")
        return
    if not isinstance(result, Snapshot):
        cause = result.message if isinstance(result, Problem) else "it does not answer. Restart it."
        report.add("FAIL", "worker", f"The worker built no snapshot of {named}: {cause}")
        return
    milliseconds = (time.time() - asked_at) * 1000
    await _check_same_backend(named, result, backend, timeout, report)
    report.add("ok", "worker", f"Rebuilt {named} in {milliseconds:.0f} ms.")
    clocks.add("the worker", result.freshness.built_at.timestamp(), asked_at, time.time())
    with contextlib.suppress(NatsUnavailable):
        written_at = await store.written_at(account_id)
        if written_at:
            clocks.add("the NATS server", written_at.timestamp(), asked_at, time.time())


async def _check_same_backend(named: str, snapshot: Snapshot, backend: Backend, timeout: float, report: Report) -> None:
    """Silent if the worker is known to use our backend, or is of the first release, which does not say."""
    origin = snapshot.freshness.origin
    same = True if origin is None else same_backend(origin, origin_of(backend.server))
    if same is None and not await _differs_from_direct_read(snapshot, backend, timeout):
        message = f"The worker reaches {named} at another address, and nothing shows whether that is this backend."
        report.add("warn", "worker", f"{message} If it is not: {ADVICE}")
    elif not same:
        message = f"The worker builds {named} from another backend, so each read calls the backend."
        if same is None:
            message += " (Or a trade was made just now; run this again to tell.)"
        report.add("FAIL", "worker", f"{message} {ADVICE}")


async def _differs_from_direct_read(snapshot: Snapshot, backend: Backend, timeout: float) -> bool:
    try:
        async with asyncio.timeout(timeout):
            own = await fetch_snapshot(backend, began=UtcTime.at(time.time()), ttl=0, event=None)
    except (Failure, TimeoutError):
        return False
    return not same_holdings(snapshot, own)
