"""What a bearer token gives its holder."""

import math
from typing import NamedTuple

from portfolio.groups.service import AccountOrGroup


class Grant(NamedTuple):
    """One account or group."""

    scope: AccountOrGroup
    only_reads: bool = False
    """Whether it must go without every tool that changes something."""
    subject: str | None = None
    """Of an OAuth token."""
    expires_at: float = math.inf
