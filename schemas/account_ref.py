"""How the database tells accounts apart."""

from typing import NamedTuple


class AccountRef(NamedTuple):
    """An account id is unique only within its backend: every paper home has a `paper-001`."""

    backend: str
    """A digest, from `backends.origin`."""
    account_id: str
