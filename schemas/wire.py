"""JSON in and out, with exact decimals as plain numbers."""

import re
from decimal import Decimal
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec.structs import astuple

from schemas.times import Time

T = TypeVar("T")

MAX_DIGITS = 30
"""How far from the decimal point a number may reach. Written out, `1e999999` would be a megabyte."""


def is_amount(value: Decimal) -> bool:
    """Whether the value can be added up and written as a JSON number."""
    return value.is_finite() and -MAX_DIGITS < value.adjusted() < MAX_DIGITS


def is_negligible(value: Decimal) -> bool:
    """Whether the value is too small to write out, as the gamma of an option far from the money can be."""
    return value.is_finite() and value.adjusted() <= -MAX_DIGITS


class UnusableNumber(ValueError):
    """A field of a `CheckedStruct` is too large, infinite, or not a number."""


class CheckedStruct(msgspec.Struct, frozen=True, kw_only=True):
    """A struct whose decimals can all be added up and written as JSON numbers. A negligible one becomes 0."""

    def __post_init__(self) -> None:
        # `is_amount` is written out, because this runs for each number of each position in every process.
        for value in astuple(self):
            if type(value) is Decimal and not (value.is_finite() and -MAX_DIGITS < value.adjusted() < MAX_DIGITS):
                self._zero_or_refuse_odd_numbers()
                return

    def _zero_or_refuse_odd_numbers(self) -> None:
        for index, value in enumerate(astuple(self)):
            if type(value) is not Decimal or is_amount(value):
                continue
            if not is_negligible(value):
                raise UnusableNumber(f"`{self.__struct_encode_fields__[index]}` is not a usable number")
            msgspec.structs.force_setattr(self, self.__struct_fields__[index], Decimal(0))


def _write_decimal(value: Decimal) -> msgspec.Raw:
    if value.is_zero():
        value = abs(value)  # -0.00 is written as 0.00
    return msgspec.Raw(format(value, "f"))


def _write_time(value: object) -> str:
    if not isinstance(value, Time):
        raise NotImplementedError(type(value))
    return value.isoformat()


def _read_time(kind: type[Time], value: object) -> Time:
    if not isinstance(value, str):
        raise TypeError("Expected a time as text")
    return kind.parse(value)


_QUICK_ENCODER = msgspec.json.Encoder(enc_hook=_write_time, decimal_format="number")
_PLAIN_ENCODER = msgspec.json.Encoder(enc_hook=_write_time, decimal_format=_write_decimal)
_EXPONENT = re.compile(rb"E[+-]\d+(?:[,\]}]|$)")
_NEGATIVE_ZERO = re.compile(rb"-0(?:\.0+)?(?:[,\]}]|$)")


def encode(value: object) -> bytes:
    """No decimal is written with an exponent, or as a negative zero.

    msgspec's own way of writing decimals is several times quicker than ours, and differs only in those two cases.
    Text that merely looks like one of them costs time, and changes nothing.
    """
    body = _QUICK_ENCODER.encode(value)
    if _EXPONENT.search(body) or _NEGATIVE_ZERO.search(body):
        return _PLAIN_ENCODER.encode(value)
    return body


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, dec_hook=_read_time, float_hook=Decimal)


def decode(data: bytes | str | msgspec.Raw, kind: type[T]) -> T:
    """Raises `msgspec.DecodeError`, with the path of the field at fault."""
    try:
        value: T = _decoder(kind).decode(data)  # type: ignore[arg-type]
    except RecursionError:
        raise msgspec.DecodeError("JSON is nested too deeply") from None
    except (UnicodeError, ArithmeticError):
        raise msgspec.DecodeError("JSON is malformed: invalid UTF-8 or an impossible number") from None
    return value


def convert(value: object, kind: type[T]) -> T:
    """`decode` for JSON that is already parsed."""
    return msgspec.convert(value, kind, dec_hook=_read_time)
