"""What a bearer token gives its holder."""

import math
from typing import NamedTuple

from portfolio.groups.service import AccountOrGroup


class Grant(NamedTuple):
    """One account or group."""

    scope: AccountOrGroup
    may_write: bool = True
    """False for a read token, and for an OAuth token without the scope to trade."""
    subject: str | None = None
    """Of an OAuth token."""
    expires_at: float = math.inf
