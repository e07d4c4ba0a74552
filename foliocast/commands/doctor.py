"""`foliocast doctor`: each check says what it found, and each failure what to do."""

import asyncio
import contextlib
import time
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Literal

from rich.console import Console
from rich.text import Text

from backends.http import HttpPool
from backends.schwab.token_file import TokenFile
from foliocast.bootstrap import wiring
from foliocast.settings import Settings
from foliocast.settings.accounts import AccountSettings
from foliocast.stack import nats_server
from foliocast.stack.client import StackClient
from foliocast.stack.folder import StackFolder
from schemas.errors import CommandFailed, Failure, NatsUnavailable, Problem, printable
from schemas.logins import Login, SchwabLogin
from schemas.refresh import RefreshRequest
from schemas.snapshot import Snapshot
from schemas.times import CLOCK_SKEW, NewYorkTime
from snapshot_store import NatsConnection, NatsStore

OLDEST_NATS = (2, 9, 10)
HTTP_DATE_LAG = 2.0
"""The Date header has whole seconds, and servers renew it once a second."""
SYNC_CLOCKS = "Turn on time synchronisation on both hosts (`timedatectl set-ntp true`)."

Verdict = Literal["ok", "warn", "FAIL"]


class Report:
    def __init__(self) -> None:
        self._console, self.failures = Console(soft_wrap=True), 0

    def add(self, verdict: Verdict, check: str, finding: object) -> None:
        self.failures += verdict == "FAIL"
        colour = {"ok": "green", "warn": "yellow", "FAIL": "bold red"}[verdict]
        self._console.print(Text.assemble((f"{verdict:5}", colour), f"{check:12}", printable(str(finding), 2000)))

    def clock(self, whose: str, theirs: float, earliest: float, latest: float) -> None:
        """Their clock showed `theirs` at some moment between two readings of ours."""
        ahead = theirs - min(max(theirs, earliest), latest)
        if abs(ahead) <= CLOCK_SKEW:
            self.add("ok", "clock", f"The clock of {whose} agrees with this machine's.")
        else:
            gap = f"{abs(ahead):.1f} s {'ahead of' if ahead > 0 else 'behind'}"
            self.add("FAIL", "clock", f"The clock of {whose} is {gap} this machine's; 1 s is allowed. {SYNC_CLOCKS}")


async def examine(settings: Settings) -> None:
    settings.require_backend()
    report = Report()
    report.add("ok", "settings", f"Valid. Accounts: {len(settings.accounts):,}. Namespace: {settings.namespace}.")
    prices = settings.price_login() if settings.embedded_paper else None
    logins = [prices, *(account.login for account in settings.accounts)]
    for path in sorted({login.token_file for login in logins if isinstance(login, SchwabLogin)}):
        _check_login_age(path, report)
    try:
        if prices:
            await _check_prices(prices, settings.service.timeout, report)
        if not settings.nats_urls:
            report.add("ok", "log", StackFolder.of(settings).log)
            report.add("ok", "nats-server", nats_server.find(settings))
        stack_client = StackClient(settings)
        running = await stack_client.settings()
    except CommandFailed as error:
        report.add("FAIL", "stack", error)
    else:
        if not settings.nats_urls:
            report.add(
                "ok", "stack", f"Running. Its addresses and credentials are in {StackFolder.of(settings).env_file}."
            )
        await _examine_services(running, report)
    if report.failures:
        raise CommandFailed(f"{report.failures} of the checks failed.")


def _check_login_age(path: Path, report: Report) -> None:
    try:
        ends = TokenFile.read(path).login_ends_at
    except (OSError, ValueError):
        return  # the check of the backend or the prices reports it
    when = NewYorkTime.at(int(ends))
    if ends - time.time() > 86_400:
        report.add("ok", "login", f"The Schwab login lasts until {when}.")
    else:
        verb = "expires" if ends > time.time() else "expired"
        report.add("warn", "login", f"The Schwab login {verb} at {when}. Log in again: run `foliocast login schwab`.")


async def _check_prices(login: Login, timeout: float, report: Report) -> None:
    feed = wiring.price_feed(login, pool := HttpPool(), time.time)
    try:
        async with asyncio.timeout(timeout):
            await feed.quotes(["SPY"])
        report.add("ok", "prices", f"From {feed.name}.")
    except (Failure, TimeoutError) as error:
        report.add("FAIL", "prices", str(error) or f"{feed.name} gave no quote within {timeout:g} s. Try again.")
    finally:
        await pool.close()


async def _examine_services(settings: Settings, report: Report) -> None:
    store, pool, turns = (
        NatsStore(NatsConnection(wiring.nats_options(settings), "gateway")),
        HttpPool(),
        asyncio.Semaphore(16),
    )

    async def examine_account(account: AccountSettings) -> None:
        async with turns:
            account_id = await _check_backend(account, pool, settings.service.timeout, report)
            if account_id and nats_works:
                await _check_worker(account_id, store, settings.service.timeout, report)

    try:
        nats_works = await _check_nats(store, report)
        await asyncio.gather(*map(examine_account, settings.accounts))
        for origin, (date, received) in pool.dates.items():
            with contextlib.suppress(ValueError):
                report.clock(origin, parsedate_to_datetime(date).timestamp(), received - HTTP_DATE_LAG, received)
    finally:
        await store.connection.close()
        await pool.close()


async def _check_nats(store: NatsStore, report: Report) -> bool:
    connection = store.connection
    await connection.open()
    if not connection.connected:
        fix = "Start it, check NATS_URL and its credentials, or unset NATS_URL to use the embedded server."
        report.add(
            "FAIL", "NATS", f"Cannot reach NATS at {connection.options.address} ({connection.last_error}). {fix}"
        )
        return False
    if connection.version < OLDEST_NATS:
        report.add("warn", "NATS", "nats-server is older than 2.9.10, the oldest that is supported. Upgrade it.")
    try:
        await store.create()
    except NatsUnavailable as error:
        report.add("FAIL", "JetStream", error)
        return False
    report.add(
        "ok", "NATS", f"{connection.options.address}, version {'.'.join(map(str, connection.version))}, with JetStream."
    )
    return True


async def _check_backend(account: AccountSettings, pool: HttpPool, timeout: float, report: Report) -> str | None:
    try:
        async with asyncio.timeout(timeout):
            account_id = await wiring.backend(account, pool).identify()
    except TimeoutError:
        report.add("FAIL", "backend", f"{account.label}: no answer within {timeout:g} s. Check that the backend is up.")
    except Failure as failure:
        report.add("FAIL", "token" if failure.code == "unauthorized" else "backend", f"{account.label}: {failure}")
    else:
        report.add("ok", "backend", f"It answers for {account_id} ({account.label}).")
        return account_id
    return None


async def _check_worker(account_id: str, store: NatsStore, timeout: float, report: Report) -> None:
    asked = time.time()
    try:
        result = await store.refresh(account_id, RefreshRequest(max_age_s=0), timeout + 1)
    except NatsUnavailable:
        fix = "Run `foliocast worker` with the same NATS_URL, namespace and account."
        report.add("FAIL", "worker", f"No worker serves {account_id}, so each read calls the backend. {fix}")
        return
    if not isinstance(result, Snapshot):
        cause = result.message if isinstance(result, Problem) else "it does not answer. Restart it."
        report.add("FAIL", "worker", f"The worker built no snapshot of {account_id}: {cause}")
        return
    report.add("ok", "worker", f"Rebuilt {account_id} in {(time.time() - asked) * 1000:.0f} ms.")
    report.clock("the worker", result.freshness.built_at.timestamp(), asked, time.time())
    with contextlib.suppress(NatsUnavailable):
        if written := await store.written_at(account_id):
            report.clock("the NATS server", written.timestamp(), asked, time.time())
