"""JSON in and out, with exact decimals as plain numbers."""

from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, Self, TypeVar

import msgspec

T = TypeVar("T")

AwareDatetime = Annotated[datetime, msgspec.Meta(tz=True)]

encode = msgspec.json.Encoder(decimal_format="number").encode


class Message(msgspec.Struct, frozen=True, kw_only=True):
    """A struct that is the whole body of a NATS message."""

    @classmethod
    def from_json(cls, data: bytes | str) -> Self:
        """Raises `ValueError`, which names the field at fault."""
        return decode(data, cls)


def decode(data: bytes | str, kind: type[T]) -> T:
    """Raises `ValueError`."""
    try:
        value: T = _decoder(kind).decode(data)  # type: ignore[arg-type]
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None
    except (UnicodeError, ArithmeticError):
        raise ValueError("JSON is malformed: invalid UTF-8 or an impossible number") from None
    return value


@cache
def _decoder(kind: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind, float_hook=Decimal)


class Problem(msgspec.Struct, frozen=True):
    """What a worker or the sandbox says went wrong."""

    code: str
    message: str
    retry_after_s: float | None = None


class _Answer(msgspec.Struct, frozen=True):
    error: Problem | None = None


def problem_in(answer: bytes) -> Problem | None:
    """None if the answer is not an error. Raises `ValueError`."""
    return decode(answer, _Answer).error
