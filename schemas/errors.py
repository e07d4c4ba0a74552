"""Failures, as agents and subscribers see them."""

import math
from typing import Literal

import msgspec

Code = Literal[
    "invalid_request",
    "unauthorized",
    "rejected",
    "rate_limited",
    "backend_unavailable",
    "bad_backend_reply",
    "outcome_unknown",
    "unsupported",
    "not_allowed",
]


# A `Failure` as it is written in JSON. This struct and the next have comments because a docstring would become part
# of docs/specs.
class Problem(msgspec.Struct, frozen=True, omit_defaults=True):
    code: Code
    message: str
    retry_after_s: int | None = None


# The whole body of an answer that reports a failure.
class ErrorReply(msgspec.Struct, frozen=True):
    error: Problem


class Failure(Exception):
    """Something that the caller is told about. The message says what happened and what to do."""

    def __init__(self, code: Code, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.code: Code = code
        self.retry_after_s = retry_after_s

    def reply(self) -> ErrorReply:
        """The wait is rounded up to whole seconds, and is at least one."""
        wait = None
        if self.retry_after_s is not None:
            wait = max(1, math.ceil(self.retry_after_s))
        return ErrorReply(Problem(self.code, str(self), wait))


def budget_spent(retry_after_s: float) -> Failure:
    return Failure("rate_limited", "This account's request budget is spent. Wait, then try again.", retry_after_s)


class NatsUnavailable(Exception):
    """NATS did not do what was asked, in time. Callers retry or work without it."""


class DatabaseUnavailable(Exception):
    """The database cannot be reached or cannot be used. The message says why, and holds no password."""


class Misconfigured(Exception):
    """A setting or an argument is wrong. The message names it."""


class CommandFailed(Exception):
    """A command could not do its job. The message says why, and what to do."""


def printable(text: str, limit: int = 300) -> str:
    """Foreign text, made safe for one line of a log or a terminal."""
    shown = "".join(char if char.isprintable() else _escaped(char) for char in text[:limit])
    if len(text) > limit:
        return shown + "…"
    return shown


def _escaped(char: str) -> str:
    """The character as a Python literal spells it, without the quotes."""
    return ascii(char)[1:-1]
