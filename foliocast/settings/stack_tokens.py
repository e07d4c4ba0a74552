"""The tokens by which a stack's processes and clients reach the paper accounts that the accounts file names.

The paper database has only hashes of an account's own tokens, so the supervisor draws others. Only that stack's paper
backend takes them.
"""

from collections.abc import Mapping

import msgspec

from schemas.errors import Misconfigured

VARIABLE = "FOLIOCAST_STACK_TOKENS"
"""The supervisor sets it. It is not a setting."""


def written(tokens: Mapping[str, str]) -> str:
    return msgspec.json.encode(tokens).decode()


def parsed(text: str | None) -> dict[str, str]:
    """By account id."""
    try:
        return msgspec.json.decode(text or "{}", type=dict[str, str])
    except msgspec.DecodeError:
        raise Misconfigured(f"{VARIABLE} is for the embedded stack to set. Unset it.") from None
