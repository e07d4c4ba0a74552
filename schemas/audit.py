"""A line of the audit trail."""

from typing import Any, Literal

import msgspec

from schemas.times import UtcTime

Action = Literal[
    "plan",
    "refusal",
    "approval_asked",
    "approval",
    "denial",
    "sent",
    "cancel",
    "outcome",
    "halt",
    "resume",
    "rules",
]


class AuditLine(msgspec.Struct, frozen=True, kw_only=True):
    """One thing that was asked, decided or learned. It holds no secret."""

    time: UtcTime
    account_id: str | None
    """None for a halt or a resume of all accounts."""
    action: Action
    trade_id: str | None = None
    by: str
    """Who asked."""
    text: str
    """What happened, in plain words."""
    details: dict[str, Any] = {}
