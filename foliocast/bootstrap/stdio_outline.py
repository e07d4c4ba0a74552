"""What a gateway on stdio can tell of its account or group at once, while its stack may still be starting."""

from collections.abc import Callable, Hashable, Sequence

from foliocast.bootstrap.connector import Connector
from foliocast.settings import AccountSettings, GroupSettings
from mcp_gateway.callers import ScopeOutline
from schemas.account_kind import AccountKind, file_share, kind_of
from schemas.errors import Failure


class StdioOutline:
    """The gateway stays with the entry of the accounts file that it began with, whatever a reload adds."""

    def __init__(self, connector: Connector, entry: Hashable) -> None:
        self._connector = connector
        self._entry = entry
        self._reloads = connector.reloads
        settings = connector.settings
        scope = settings.scope_of(entry)
        assert scope is not None
        self._scope = scope
        # Decided once, so that the holder of a read token cannot trade after that token is rotated.
        self._token_may_write = settings.own_token_may_write
        self._is_on_embedded_paper = _all_that_trade(scope, lambda account: account.awaits_paper_backend)

    def now(self) -> ScopeOutline:
        settings = self._connector.settings
        if self._reloads != self._connector.reloads:
            self._reloads = self._connector.reloads
            self._scope = settings.scope_of(self._entry) or self._scope  # if it has gone, each call says so
            self._is_on_embedded_paper = False
        scope = self._scope
        return ScopeOutline(
            read_only=not scope.can_trade or settings.service.read_only,
            has_database=settings.database_url is not None,
            account_kind=self._account_kind(),
            member_names=scope.member_names if isinstance(scope, GroupSettings) else (),
            token_may_write=self._token_may_write,
            files=file_share(account.holdings is not None for account in _accounts_of(scope)),
        )

    def _account_kind(self) -> AccountKind:
        if self._is_on_embedded_paper:
            return kind_of(self._connector.settings.prices)
        if _all_that_trade(self._scope, lambda account: account.login is not None):
            return "broker"
        connections = self._connector.current
        try:
            return "unknown" if connections is None else connections.service_at(self._entry).account_kind
        except Failure:
            return "unknown"


def _all_that_trade(scope: AccountSettings | GroupSettings, test: Callable[[AccountSettings], bool]) -> bool:
    """Whether some of its accounts can trade, and all of those pass the test."""
    return scope.can_trade and all(test(account) for account in _accounts_of(scope) if account.can_trade)


def _accounts_of(scope: AccountSettings | GroupSettings) -> Sequence[AccountSettings]:
    return scope.members if isinstance(scope, GroupSettings) else (scope,)
