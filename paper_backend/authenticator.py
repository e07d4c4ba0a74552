"""Which account a request's bearer token selects."""

import sqlite3
from collections.abc import Callable

from paper_backend import accounts
from paper_backend.errors import RequestRefused
from paper_backend.repository.accounts import AccountRepository, AccountRow


class Authenticator:
    """Knows the database's tokens, and those that the embedded stack has drawn for its own processes."""

    def __init__(self, db: sqlite3.Connection, stack_account: Callable[[str], str | None]) -> None:
        self._db = db
        self._stack_account = stack_account

    def account_of(self, authorization: str) -> AccountRow:
        """From the header's value. Raises `RequestRefused`."""
        scheme, _, token = authorization.partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        account_id = self._stack_account(token)
        if account_id is not None:
            return self._named(account_id)
        account = accounts.find_by_token(self._db, token) if token else None
        if account is None:
            raise RequestRefused("The bearer token is missing or unknown.", 401)
        return account

    def _named(self, account_id: str) -> AccountRow:
        account = AccountRepository(self._db).find(account_id)
        if account is None:
            raise RequestRefused(
                f"There is no paper account {account_id}. Correct `account_id` in FOLIOCAST_CONFIG: "
                "`foliocast account list` shows the accounts, and `foliocast account new` opens one.",
                409,
            )
        return account
