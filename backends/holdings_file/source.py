"""Which file an account is read from."""

from dataclasses import dataclass
from pathlib import Path

from backends.broker import Login

DEFAULT_ACCOUNT_ID = "holdings"


@dataclass(frozen=True, kw_only=True)
class HoldingsSource:
    """The values of the fields, in their order, are hashed into the name of a user's stack folder."""

    path: Path
    """Absolute. The file need not exist yet."""
    account_id: str = DEFAULT_ACCOUNT_ID
    part: str | None = None
    """Picks one of the accounts in the file, as the user wrote it. None takes them all as one."""
    price_login: Login | None = None
    """Of the broker whose prices value the holdings. None keeps the file's."""
