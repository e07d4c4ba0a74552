"""`foliocast worker`."""

import contextlib
import logging
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.process.lifecycle import report_ready
from foliocast.settings import AccountSettings, Settings
from foliocast.settings.accounts import earlier_entries
from foliocast.settings.reloading import SettingsWatcher
from foliocast.stack.client import CLIENT_STARTED_VARIABLE, StackClient
from foliocast.stack.hold import HOLD_VARIABLE
from portfolio.own_rules import OwnRules
from runtime.tasks import first_of
from worker import AccountConfig, WorkerApp, WorkerOptions

log = logging.getLogger(__name__)


def worker_options(settings: Settings) -> WorkerOptions:
    stack_hold = settings.environ.get(HOLD_VARIABLE)
    return WorkerOptions(
        ttl=settings.service.ttl,
        keep_warm=settings.keep_warm,
        timeout=settings.service.timeout,
        notify=settings.notify,
        stack_hold=Path(stack_hold) if stack_hold else None,
    )


class _Known(NamedTuple):
    account: AccountSettings
    config: AccountConfig | None
    """None while the account is unusable."""
    own_rules: OwnRules


class _Accounts:
    """The worker's accounts under the settings that are in force. One that a reload leaves alone keeps its config."""

    def __init__(self, settings: Settings, pool: HttpPool) -> None:
        self.settings = settings
        self._pool = pool
        self._known: dict[Hashable, _Known] = {}

    def configs_for(self, settings: Settings) -> list[AccountConfig]:
        self.settings = settings
        was = earlier_entries((known.account for known in self._known.values()), settings.accounts)
        earlier = {entry: self._known[then] for entry, then in was.items()}
        self._known = {}
        configs = []
        for account in settings.accounts:
            known = earlier.pop(account.entry, None)
            if account.unusable:
                if known is not None:  # a rule that is removed meanwhile has yet to be withdrawn
                    self._known[account.entry] = known._replace(config=None)
                continue
            before, config, own_rules = known or _Known(account, None, OwnRules())
            if config is None or not account.is_served_like(before):
                own_rules = own_rules.replaced_by(account.orders.rules)
                config = self._config(account, own_rules)
            self._known.setdefault(account.entry, _Known(account, config, own_rules))
            configs.append(config)
        return configs

    def _config(self, account: AccountSettings, own_rules: OwnRules) -> AccountConfig:
        backend = wiring.backend(account, self._pool)
        config = AccountConfig(backend, account.rate_limit, account.label, account.rate_limit_is_default)
        # A stack that a client started has that client's settings, which a later client may have outdated.
        if not account.can_trade or self.settings.environ.get(CLIENT_STARTED_VARIABLE):
            return config
        return replace(config, own_rules=own_rules)


async def work(settings: Settings, metrics: tuple[str, int] | None, ready_fd: int | None) -> None:
    await run_worker(settings, lambda: report_ready(ready_fd), metrics=metrics, reloads_on_sighup=True)


async def run_worker(
    settings: Settings,
    on_ready: Callable[[], None],
    *,
    metrics: tuple[str, int] | None = None,
    reloads_on_sighup: bool = False,
) -> None:
    """Until cancelled."""
    settings.require_backend()
    for url in settings.notify:
        url.check()
    if settings.notify and settings.database_url is None:
        log.warning("FOLIOCAST_NOTIFY is told of nothing, because alerts and approvals need FOLIOCAST_DATABASE_URL.")
    settings = await StackClient(settings).settings()
    app = WorkerApp(wiring.nats_options(settings), worker_options(settings), database=wiring.database(settings))
    pool = HttpPool()
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(pool.close)
        if metrics:
            from foliocast.process.monitoring import monitored

            await stack.enter_async_context(
                monitored(metrics, ready=lambda: app.ready, connected=lambda: app.connected)
            )
        accounts = _Accounts(settings, pool)

        async def take(reloaded: Settings) -> None:
            await app.replace_accounts(accounts.configs_for(reloaded))

        watcher = SettingsWatcher(lambda: accounts.settings, take)
        if reloads_on_sighup:
            watcher.reload_on_sighup()
        await first_of(app.run(accounts.configs_for(settings), on_started=on_ready), watcher.run())
