"""Whether the settings still name an account. Most entries hold no id, so their backends are asked for it."""

import asyncio

from foliocast.commands.account import accounts_by_id
from foliocast.commands.account_ids import ask_for_ids
from foliocast.settings import AccountSettings, Settings
from schemas.account_ref import AccountRef
from schemas.errors import CommandFailed, Failure, printable


def refuse_if_named(settings: Settings, account_id: str) -> None:
    """Raises `CommandFailed`, also if a backend does not say which account it has."""
    to_ask = []
    for account in settings.accounts:
        if account.paper is not None:
            if account.paper.account_id == account_id:
                raise _still_named(account, account_id)
        elif account.awaits_paper_backend:
            if account_id in accounts_by_id(settings):
                raise CommandFailed(
                    f"{account_id} is still a paper account in this home, so nothing was removed. "
                    f"Run `foliocast account delete {account_id}` first."
                )
        elif account.has_credentials:
            to_ask.append(account)
    named = settings.account_named(account_id)
    if named is not None:
        raise _still_named(named, account_id)

    answers = list(zip(to_ask, asyncio.run(ask_for_ids(to_ask, settings.service.timeout)), strict=True))
    for account, answer in answers:
        if isinstance(answer, AccountRef) and answer.account_id == account_id:
            raise _still_named(account, account_id)
    for account, answer in answers:
        if isinstance(answer, Failure):
            raise CommandFailed(
                f"Nothing was removed, because {account.label} may be {account_id}: its backend did not tell its id. "
                f"{printable(str(answer), 1000)}"
            )


def _still_named(account: AccountSettings, account_id: str) -> CommandFailed:
    return CommandFailed(
        f"The settings still name {account_id} ({account.label}), so nothing was removed. Take it out of them first."
    )
