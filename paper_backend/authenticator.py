"""Which account a request's bearer token selects."""

import sqlite3
from collections.abc import Mapping

from paper_backend import accounts
from paper_backend.errors import RequestRefused
from paper_backend.repository.accounts import AccountRepository, AccountRow


class Authenticator:
    """Knows the database's tokens, and those that the embedded stack has drawn for its own processes."""

    def __init__(self, db: sqlite3.Connection, stack_tokens: Mapping[str, str]) -> None:
        self._db = db
        self._ids_by_hash = {accounts.hash_of(token): account_id for account_id, token in stack_tokens.items()}

    def account_of(self, authorization: str) -> AccountRow:
        """From the header's value. Raises `RequestRefused`."""
        scheme, _, token = authorization.partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        account_id = self._ids_by_hash.get(accounts.hash_of(token))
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
