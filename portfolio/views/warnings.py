"""Warnings as the page shows them. They are written for an agent, which sees fields and can call tools."""

import re
from collections.abc import Iterable

from schemas.snapshot import Notice

_FIELD_NAMES = {
    "balance": "the cash",
    "day_pl": "today's profit",
    "equity": "the equity",
    "iv": "implied volatility",
    "pending_trades": "the open orders",
    "pl": "the profit",
    "realized_pl": "the realized profit",
    "underlying_price": "underlying prices",
}
_FIELD = re.compile(rf"(?P<sentence_break>^|[.:] )?`(?P<name>{'|'.join(_FIELD_NAMES)})`")
_NULL = re.compile(r"\b(is|are) null\b")
_ADVICE = {
    " Ask again later.": "",
    " Call again before you act.": "",
    " Read again in a few seconds.": "",
    " `freshness` has its age.": "",
    " To move one, name it in `moves`.": "",
    " Give it its own in `moves`.": "",
    "Do not plan it again. Repeat its confirm, which places it if it never arrived, or else cancel it.": (
        "Ask your agent to confirm it again, which places it if it never arrived, or to cancel it."
    ),
}
"""What only an agent can act on, and what a person is told in its place. The page asks again by itself."""


def for_a_person(warnings: Iterable[Notice]) -> list[Notice]:
    return [Notice(warning.code, _reworded(warning.message)) for warning in warnings]


def _reworded(message: str) -> str:
    for to_an_agent, to_a_person in _ADVICE.items():
        message = message.replace(to_an_agent, to_a_person)
    return _FIELD.sub(_field_in_words, _NULL.sub(r"\1 unknown", message))


def _field_in_words(field: re.Match[str]) -> str:
    words = _FIELD_NAMES[field["name"]]
    if field["sentence_break"] is None:
        return words
    return field["sentence_break"] + words.capitalize()
