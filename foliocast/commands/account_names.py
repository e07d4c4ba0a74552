"""From a name in the accounts file to the id that the database knows, and back, for the commands that oversee orders.

`account_ids` is imported only when a backend is asked, so that a halt does not wait for the HTTP and NATS clients.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from foliocast.settings import Settings
from foliocast.terminal import oversight_view
from foliocast.terminal.oversight_view import Halts
from schemas.account_ref import AccountRef
from schemas.errors import CommandFailed, Failure, Misconfigured, printable

if TYPE_CHECKING:  # it loads SQLAlchemy, which `status --json` does not need
    from foliocast.commands.oversight_access import OversightSettings

MOST_IDS_LISTED = 50
MOST_ASKED = 32
"""With more named accounts than this, no backend is asked for the sake of a name."""
NAMES_SECONDS = 2.0


class ChosenAccount(NamedTuple):
    """What a name or an id stands for."""

    account_id: str
    is_named: bool = False
    """Whether the settings gave the id, which then cannot be mistyped."""
    backend: str | None = None
    """As in `AccountRef`, if the backend was asked."""

    def matches(self, account: AccountRef) -> bool:
        return account.account_id == self.account_id and self.backend in (None, account.backend)


class AccountNames:
    """Shows an account as "NAME (ID)", or by its id alone if no name is known."""

    def __init__(self, by_name: Mapping[str, ChosenAccount]) -> None:
        self._by_name = by_name

    def of_id(self, account_id: str) -> str:
        """A halt or an audit line has only the id, which accounts on several backends may share."""
        return _label(account_id, [name for name, each in self._by_name.items() if each.account_id == account_id])

    def of(self, account: AccountRef) -> str:
        return _label(account.account_id, [name for name, each in self._by_name.items() if each.matches(account)])

    def halt_lines(self, halts: Halts) -> list[str]:
        named = {None if account_id is None else self.of_id(account_id): halt for account_id, halt in halts.items()}
        return oversight_view.halt_lines(named)


async def account_names(settings: "OversightSettings") -> AccountNames:
    """It never fails. An account whose backend does not tell its id within `NAMES_SECONDS` goes without its name."""
    if not isinstance(settings.complete, Settings):
        return AccountNames({})
    named = {account.name: account for account in settings.complete.accounts if account.name and not account.holdings}
    by_name = {name: ChosenAccount(account.paper.account_id) for name, account in named.items() if account.paper}
    to_ask = {name: account for name, account in named.items() if not account.paper}
    if 0 < len(to_ask) <= MOST_ASKED:
        from foliocast.commands.account_ids import ask_for_ids

        for name, answer in zip(to_ask, await ask_for_ids(list(to_ask.values()), NAMES_SECONDS), strict=True):
            if isinstance(answer, AccountRef):
                by_name[name] = ChosenAccount(answer.account_id, backend=answer.backend)
    return AccountNames(by_name)


async def chosen_account(settings: "OversightSettings", account: str) -> ChosenAccount:
    """What `--account` means. What is no name in FOLIOCAST_CONFIG is taken for an id."""
    complete = settings.complete
    if not isinstance(complete, Settings):
        return ChosenAccount(account)
    named = complete.account_named(account)
    if named is None:
        return ChosenAccount(account)
    if named.paper is not None:
        return ChosenAccount(named.paper.account_id, is_named=True)
    from foliocast.commands.account_ids import ask_for_ids

    [answer] = await ask_for_ids([named], complete.service.timeout)
    if isinstance(answer, Failure):
        raise CommandFailed(
            f"Nothing was done, because the backend of {account} did not tell its id. {printable(str(answer))}\n"
            "Give --account the id, or leave it out."
        )
    return ChosenAccount(answer.account_id, is_named=True, backend=answer.backend)


def listed_ids(known: Sequence[str]) -> str:
    listed = ", ".join(printable(each) for each in known[:MOST_IDS_LISTED]) or "none"
    if len(known) > MOST_IDS_LISTED:
        listed += f" and {len(known) - MOST_IDS_LISTED:,} more"
    return listed


def never_heard_of(account_id: str, known: Sequence[str], settings: "OversightSettings") -> str:
    text = f"The database has never heard of an account {account_id}. It knows: {listed_ids(known)}."
    if isinstance(settings.complete, Misconfigured):
        text += f"\nNames could not be looked up. {settings.complete}"
    return text


def _label(account_id: str, names: Sequence[str]) -> str:
    if not names or names == [account_id]:
        return account_id
    return f"{', '.join(names)} ({account_id})"
