"""Whether the settings still name an account. Most entries hold no id, so their backends are asked for it."""

import asyncio

from backends.fanout import bugs_as_failures
from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.commands.account import accounts_by_id
from foliocast.settings import AccountSettings, Settings
from schemas.errors import CommandFailed, Failure, printable

ASKED_AT_ONCE = 32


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
        elif account.platform_token or not account.speaks_platform_api:  # an HTTP gateway's settings may have no token
            to_ask.append(account)
    named = settings.account_named(account_id)
    if named is not None:
        raise _still_named(named, account_id)

    answers = list(zip(to_ask, asyncio.run(_ask_for_ids(to_ask, settings.service.timeout)), strict=True))
    for account, answer in answers:
        if answer == account_id:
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


async def _ask_for_ids(accounts: list[AccountSettings], timeout: float) -> list[str | Failure]:
    pool = HttpPool()
    slots = asyncio.Semaphore(ASKED_AT_ONCE)

    async def ask(account: AccountSettings) -> str | Failure:
        try:
            async with slots, asyncio.timeout(timeout):
                with bugs_as_failures():
                    return await wiring.backend(account, pool).identify()
        except TimeoutError:
            return Failure("backend_unavailable", "It did not answer in time.")
        except Failure as failure:
            return failure

    try:
        return await asyncio.gather(*map(ask, accounts))
    finally:
        await pool.close()
