"""`foliocast doctor`: each check says what it found, and each failure what to do. This file has their order."""

from dataclasses import replace

from foliocast.bootstrap import wiring
from foliocast.commands.doctor.brokers import check_brokers
from foliocast.commands.doctor.files import check_file
from foliocast.commands.doctor.history import check_history
from foliocast.commands.doctor.report import Report
from foliocast.commands.doctor.services import check_accounts, check_nats
from foliocast.commands.doctor.sign_in import check_sign_in
from foliocast.home import databases
from foliocast.settings import Settings
from foliocast.settings.groups import listed_names
from foliocast.stack import nats_server
from foliocast.stack.client import StackClient
from foliocast.stack.folder import StackFolder
from schemas.errors import CommandFailed
from snapshot_store import NatsConnection, NatsStore


async def examine(settings: Settings) -> None:
    """Run every check that can be run. Raises `CommandFailed` at the end if any has failed."""
    settings.require_backend()
    report = Report()
    _check_settings(settings, report)
    report.extend(await check_sign_in(settings))
    for account in settings.accounts:
        if account.holdings:
            report.extend(await check_file(account.label, account.holdings))
    await check_brokers(settings, report)
    running = settings if settings.nats_urls else await _start_stack(settings, report)
    if running is not None:
        await _check_services(running, report)
    if report.failures:
        raise CommandFailed(f"{report.failures} of the checks failed.")


def _check_settings(settings: Settings, report: Report) -> None:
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


async def _start_stack(settings: Settings, report: Report) -> Settings | None:
    """Returns the settings that reach the embedded stack, or None if it cannot start."""
    damage = databases.damage_in(settings.paper_path, databases.PAPER) if settings.embedded_paper else None
    if damage:  # a stack would write to the damaged database
        report.add("FAIL", "database", damage)
        return None
    folder = StackFolder.of(settings)
    report.add("ok", "log", str(folder.log))
    try:
        report.add("ok", "nats-server", str(nats_server.find(settings)))
        running = await StackClient(settings).settings()
    except CommandFailed as error:
        report.add("FAIL", "stack", str(error))
        return None
    report.add("ok", "stack", f"Running. Its addresses and credentials are in {folder.env_file}.")
    if settings.names_no_backend:  # the stack's settings give its paper backend as a platform, and the user named none
        return replace(running, accounts=(replace(running.accounts[0], label=settings.accounts[0].label),))
    return running


async def _check_services(settings: Settings, report: Report) -> None:
    store = NatsStore(NatsConnection(wiring.nats_options(settings), "gateway"))
    try:
        usable_store = store if await check_nats(store, report) else None
        await check_accounts(settings, usable_store, report)
        report.extend(await check_history(settings, usable_store))
    finally:
        await store.connection.close()
