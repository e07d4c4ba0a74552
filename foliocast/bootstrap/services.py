"""`Services`: one service for each account and group in the settings, through any number of reloads."""

from collections.abc import Callable, Hashable
from dataclasses import replace

from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.settings import AccountSettings, GroupSettings, Settings
from foliocast.settings.accounts import SIMULATED, earlier_entries
from mcp_gateway.auth import BearerAuth, ServiceForToken
from mcp_gateway.grants import Grant
from portfolio.groups.service import AccountOrGroup, GroupService
from portfolio.own_rules import OwnRules
from portfolio.service import AccountService, SharedResources


class Services:
    """Each is made at its first use. An account's own token and its groups share its checks and its snapshot."""

    def __init__(self, pool: HttpPool, shared: SharedResources) -> None:
        self._pool = pool
        self._shared = shared
        # By entry: each account's settings, and the service that was made of them.
        self._accounts: dict[Hashable, tuple[AccountSettings, AccountService]] = {}
        self._own_rules: dict[Hashable, OwnRules] = {}
        self._groups: dict[Hashable, GroupService] = {}
        # The account whose platform is asked about other tokens, and what makes their services.
        self._other_tokens: tuple[AccountSettings, ServiceForToken] | None = None

    def of(self, scope: AccountSettings | GroupSettings) -> AccountOrGroup:
        """The same object as before, unless its settings have changed."""
        if isinstance(scope, AccountSettings):
            return self.of_account(scope)
        members = dict(zip(scope.member_names, map(self.of_account, scope.members), strict=True))
        group = self._groups.get(scope.entry)
        if group is None or group.name != scope.name or list(group.members.items()) != list(members.items()):
            simulated = [str(each.name) for each in scope.members if each.paper and each.paper.prices == SIMULATED]
            group = GroupService(scope.name, members, simulated=simulated)
            self._groups[scope.entry] = group
        return group

    def of_account(self, account: AccountSettings) -> AccountService:
        if account.entry in self._accounts:
            earlier, service = self._accounts[account.entry]
            if earlier is account or account.is_served_like(earlier):
                self._accounts[account.entry] = account, service
                return service
            service.retire()
        own_rules = self._own_rules.get(account.entry, OwnRules()).replaced_by(account.orders.rules)
        service = self._new(account, own_rules)
        self._own_rules[account.entry] = own_rules
        self._accounts[account.entry] = account, service
        return service

    def keep_only(self, settings: Settings) -> None:
        """After a reload: drop the services of what has gone, and keep a renamed account's under its new entry."""
        entries = {scope.entry for scope in settings.scopes}
        was = earlier_entries((account for account, _ in self._accounts.values()), settings.accounts)
        for entry in self._accounts.keys() - was.values():
            _, service = self._accounts[entry]
            service.retire()
        self._accounts = {entry: self._accounts[earlier] for entry, earlier in was.items()}
        self._own_rules = {entry: self._own_rules[earlier] for entry, earlier in was.items()}
        self._groups = {entry: group for entry, group in self._groups.items() if entry in entries}

    def configure(self, auth: BearerAuth, settings: Settings) -> None:
        """Tell an HTTP gateway's `auth` which token and which subject reaches what."""
        by_token = {}
        by_subject = {}
        for scope in settings.scopes:
            if scope.token:
                by_token[scope.token] = Grant(self.of(scope))
            if scope.bearers.read_token:
                by_token[scope.bearers.read_token] = Grant(self.of(scope), may_write=False)
            for subject in scope.bearers.subjects:
                by_subject[subject] = self.of(scope)
        auth.configure(by_token, by_subject, self._for_other_tokens(settings))

    def _for_other_tokens(self, settings: Settings) -> ServiceForToken | None:
        account = self._only_platform(settings)
        if account is None:
            # With several platforms an unknown token is not tried on any: one of them would learn another's secret.
            self._other_tokens = None
            return None
        if self._other_tokens is not None:
            earlier, service_for_token = self._other_tokens
            if (earlier.url, earlier.routes) == (account.url, account.routes):
                self._other_tokens = account, service_for_token
                return service_for_token
        platform = replace(account, name=None, paper=None, orders=settings.orders_of_other_tokens())

        def new_service(token: str, before_first_check: Callable[[], None]) -> AccountService:
            return self._new(replace(platform, token=token), OwnRules(platform.orders.rules), before_first_check)

        self._other_tokens = account, new_service
        return new_service

    def _only_platform(self, settings: Settings) -> AccountSettings | None:
        """An account on it, if there is just one platform."""
        accounts = [each for each in settings.accounts if each.speaks_platform_api]
        by_url = {each.url: each for each in accounts if not each.unusable}
        unusable = {each.entry for each in accounts if each.unusable}
        if unusable:
            # Their addresses are not known, so the platform that was asked can go on, but no other can begin.
            if self._other_tokens is None:
                return None
            earlier, _ = self._other_tokens
            if earlier.entry in unusable:
                by_url.setdefault(earlier.url, earlier)
            if earlier.url not in by_url:
                return None
        return next(iter(by_url.values())) if len(by_url) == 1 else None

    def _new(
        self,
        account: AccountSettings,
        own_rules: OwnRules,
        before_first_check: Callable[[], None] | None = None,
    ) -> AccountService:
        backend = wiring.backend(account, self._pool, self._shared.clocks.wall)
        trading = wiring.trading_access(account, backend, own_rules)
        return AccountService(
            backend,
            self._shared,
            name=account.name,
            is_a_file=account.holdings is not None,
            trading=trading,
            before_first_check=before_first_check,
        )
