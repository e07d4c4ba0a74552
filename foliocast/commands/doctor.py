"""`foliocast doctor`: each check says what it found, and each failure what to do."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from email.utils import parsedate_to_datetime

from rich.console import Console
from rich.text import Text

from backends.broker import Login, Verdict
from backends.fanout import fetch_snapshot
from backends.http import HttpPool
from backends.origin import origin_of, same_backend
from backends.protocol import Backend
from backends.registry import BROKERS
from database.access import Database
from database.urls import sqlite_path
from foliocast.bootstrap import wiring
from foliocast.commands.doctor_files import check_file
from foliocast.commands.doctor_rules import check_rules
from foliocast.commands.doctor_sign_in import check_sign_in
from foliocast.home import databases
from foliocast.settings import AccountSettings, Settings
from foliocast.settings.groups import listed_names
from foliocast.stack import nats_server
from foliocast.stack.client import StackClient
from foliocast.stack.folder import StackFolder
from portfolio.database_check import database_mismatch
from portfolio.origin_check import ADVICE
from schemas.errors import CommandFailed, DatabaseUnavailable, Failure, NatsUnavailable, Problem, printable
from schemas.refresh import RefreshRequest
from schemas.rules.verifying import same_holdings
from schemas.snapshot import Snapshot
from schemas.times import CLOCK_SKEW, UtcTime
from snapshot_store import NatsConnection, NatsStore

OLDEST_NATS = (2, 9, 10)
ACCOUNTS_AT_ONCE = 16
HTTP_DATE_LAG = 2.0
"""How far a Date header may be behind its server's clock: it has whole seconds, and is renewed once a second."""
SYNC_CLOCKS = (
    "Turn on time synchronisation on both hosts: on Linux with `timedatectl set-ntp true`, and on macOS under "
    "System Settings, General, Date & Time."
)
COLOURS: dict[Verdict, str] = {"ok": "green", "warn": "yellow", "FAIL": "bold red"}


class Report:
    """Prints each finding as soon as it is made, and counts the failures."""

    def __init__(self) -> None:
        self._console = Console(soft_wrap=True)
        self.failures = 0

    def add(self, verdict: Verdict, check: str, message: str) -> None:
        if verdict == "FAIL":
            self.failures += 1
        line = Text.assemble((f"{verdict:5}", COLOURS[verdict]), f"{check:12}", printable(message, 2000))
        self._console.print(line)


async def examine(settings: Settings) -> None:
    """Run every check that can be run. Raises `CommandFailed` at the end if any has failed."""
    settings.require_backend()
    report = Report()
    report.add("ok", "settings", f"Valid. Accounts: {len(settings.accounts):,}. Namespace: {settings.namespace}.")
    for account in settings.accounts:
        for warning in account.warnings:
            report.add("warn", "settings", warning)
    for group in settings.groups:
        report.add("ok", "group", f"{group.name} has {', '.join(group.member_names)}.")
    grouped = {name for group in settings.groups for name in group.member_names}
    ungrouped = [account.label for account in settings.accounts if account.name not in grouped]
    if settings.groups and ungrouped:
        report.add("warn", "group", f"In no group: {listed_names(ungrouped)}.")

    for finding in await check_sign_in(settings):
        report.add(finding.verdict, finding.check, finding.message)
    for account in settings.accounts:
        if account.holdings:
            for finding in await check_file(account.label, account.holdings):
                report.add(finding.verdict, finding.check, finding.message)

    logins = [account.login for account in settings.accounts if account.login]
    uses_prices = settings.embedded_paper or any(account.holdings for account in settings.accounts)
    price_login = settings.price_login() if uses_prices else None
    if price_login and price_login not in logins:
        logins.append(price_login)
    _check_logins(logins, report)
    if price_login:
        await _check_prices(price_login, settings.service.timeout, report)

    # A stack is not started on a damaged database, because it would write to it.
    if _check_database(settings, report):
        try:
            running = await _check_stack(settings, report)
        except CommandFailed as error:
            report.add("FAIL", "stack", str(error))
        else:
            await _check_services(running, report)
    if report.failures:
        raise CommandFailed(f"{report.failures} of the checks failed.")


def _check_logins(logins: Sequence[Login], report: Report) -> None:
    """Run the own checks of each broker that is in use."""
    for broker in BROKERS.values():
        own_logins = [login for login in logins if isinstance(login, broker.login_type)]
        if own_logins and broker.check_logins:
            for finding in broker.check_logins(own_logins, time.time):
                report.add(finding.verdict, finding.check, finding.message)


async def _check_prices(login: Login, timeout: float, report: Report) -> None:
    pool = HttpPool()
    feed = wiring.price_feed(login, pool, time.time)
    try:
        async with asyncio.timeout(timeout):
            await feed.quotes(["SPY"])
    except TimeoutError:
        report.add("FAIL", "prices", f"{feed.name} gave no quote within {timeout:g} s. Try again.")
    except Failure as failure:
        report.add("FAIL", "prices", str(failure))
    else:
        report.add("ok", "prices", f"From {feed.name}.")
    finally:
        await pool.close()


def _check_database(settings: Settings, report: Report) -> bool:
    """Returns False if the embedded paper backend's database is damaged."""
    if not settings.embedded_paper:
        return True
    damage = databases.damage_in(settings.database, databases.PAPER)
    if damage:
        report.add("FAIL", "database", damage)
    return damage is None


async def _check_stack(settings: Settings, report: Report) -> Settings:
    """Start the embedded stack if it is needed, and return the settings that reach the services.

    Raises `CommandFailed` if it cannot start.
    """
    if settings.nats_urls:
        return settings
    folder = StackFolder.of(settings)
    report.add("ok", "log", str(folder.log))
    report.add("ok", "nats-server", str(nats_server.find(settings)))
    running = await StackClient(settings).settings()
    report.add("ok", "stack", f"Running. Its addresses and credentials are in {folder.env_file}.")
    return running


async def _check_services(settings: Settings, report: Report) -> None:
    store = NatsStore(NatsConnection(wiring.nats_options(settings), "gateway"))
    pool = HttpPool()
    slots = asyncio.Semaphore(ACCOUNTS_AT_ONCE)
    timeout = settings.service.timeout

    async def check_account(account: AccountSettings, nats_works: bool) -> None:
        async with slots:
            backend = wiring.backend(account, pool)
            account_id = await _check_backend(account, backend, timeout, report)
            if account_id and nats_works:
                await _check_worker(account.label, account_id, backend, store, timeout, report)

    try:
        nats_works = await _check_nats(store, report)
        await asyncio.gather(*(check_account(account, nats_works) for account in settings.accounts))
        _check_backend_clocks(pool, report)
        await _check_history(settings, store if nats_works else None, report)
    finally:
        await store.connection.close()
        await pool.close()


async def _check_history(settings: Settings, store: NatsStore | None, report: Report) -> None:
    """The database of history, alerts and rules. Without a `store`, it is not compared with the workers'."""
    if settings.database_url is None:
        report.add("ok", "history", "FOLIOCAST_DATABASE_URL is not set, so there is no history and no alert.")
        return
    path = sqlite_path(settings.database_url)
    database = Database(settings.database_url)
    timeout = settings.service.timeout
    mismatch = None
    try:
        async with asyncio.timeout(timeout):
            await database.identity()
            if store is not None:
                mismatch = await database_mismatch(store, database)
            rules = await check_rules(settings, database, has_worker=store is not None and mismatch is None)
    except TimeoutError:
        report.add("FAIL", "history", f"The database gave no answer within {timeout:g} s. Check that it is up.")
        return
    except DatabaseUnavailable as error:
        report.add("FAIL", "history", str(error))
        return
    finally:
        await database.close()
    damage = await asyncio.to_thread(databases.damage_in, path, databases.HISTORY) if path else None
    if damage:
        report.add("FAIL", "history", damage)
    elif mismatch:
        report.add("FAIL", "history", mismatch.value)
    else:
        report.add("ok", "history", f"History and alerts are kept in {path or 'PostgreSQL'}.")
    for finding in rules:
        report.add(finding.verdict, finding.check, finding.message)


async def _check_nats(store: NatsStore, report: Report) -> bool:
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
    try:
        await store.create()
    except NatsUnavailable as error:
        report.add("FAIL", "JetStream", str(error))
        return False
    version = ".".join(str(part) for part in connection.version)
    report.add("ok", "NATS", f"{address}, version {version}, with JetStream.")
    return True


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
    label: str, account_id: str, backend: Backend, store: NatsStore, timeout: float, report: Report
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
    _check_clock("the worker", result.freshness.built_at.timestamp(), asked_at, time.time(), report)
    with contextlib.suppress(NatsUnavailable):
        written_at = await store.written_at(account_id)
        if written_at:
            _check_clock("the NATS server", written_at.timestamp(), asked_at, time.time(), report)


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


def _check_backend_clocks(pool: HttpPool, report: Report) -> None:
    """Each server's clock shows in the Date header of its last reply. A header that is no date is passed over."""
    for origin, (header, received_at) in pool.dates.items():
        with contextlib.suppress(ValueError):
            theirs = parsedate_to_datetime(header).timestamp()
            _check_clock(origin, theirs, received_at - HTTP_DATE_LAG, received_at, report)


def _check_clock(whose: str, theirs: float, earliest: float, latest: float, report: Report) -> None:
    """Their clock showed `theirs` at some moment between `earliest` and `latest` by ours."""
    if theirs - latest > CLOCK_SKEW:
        gap = f"{theirs - latest:.1f} s ahead of"
    elif earliest - theirs > CLOCK_SKEW:
        gap = f"{earliest - theirs:.1f} s behind"
    else:
        report.add("ok", "clock", f"The clock of {whose} agrees with this machine's.")
        return
    report.add("FAIL", "clock", f"The clock of {whose} is {gap} this machine's; 1 s is allowed. {SYNC_CLOCKS}")
