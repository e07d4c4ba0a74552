"""A group's what-if, from those of its members."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from schemas.rules.groups.greeks import Exposure, add_greeks
from schemas.rules.groups.member_answers import MemberAnswers
from schemas.rules.what_if.account import largest_first
from schemas.rules.what_if.notices import listed
from schemas.rules.what_if.results import Totals, WhatIf
from schemas.snapshot import Notice, StockPosition


class MemberWhatIf(NamedTuple):
    """A what-if, with the shares that count towards the greeks of options in other accounts."""

    result: WhatIf
    stocks_before: Sequence[StockPosition]
    stocks_after: Sequence[StockPosition]


def add_what_ifs(answers: MemberAnswers[MemberWhatIf]) -> WhatIf:
    results = {name: answer.result for name, answer in answers.found.items()}
    not_held = _held_by_none(list(results.values())) if not answers.failures else []
    warnings = answers.warnings(lambda answer: [each for each in answer.result.warnings if each.code != "not_held"])
    if not_held:
        warnings.append(Notice("not_held", f"`moves` names {listed(not_held)}, which no account holds."))
    effects = [replace(effect, account=name) for name, result in results.items() for effect in result.positions]
    return WhatIf(
        as_of=min(result.as_of for result in results.values()),
        before=_totals(answers, lambda answer: answer.result.before, lambda answer: answer.stocks_before),
        after=_totals(answers, lambda answer: answer.result.after, lambda answer: answer.stocks_after),
        pl=answers.total(lambda answer: answer.result.pl),
        positions=largest_first(effects),
        trades=[replace(fill, account=name) for name, result in results.items() for fill in result.trades],
        not_held=not_held,
        warnings=warnings,
        pl_by_account={name: result.pl for name, result in results.items()},
    )


def _held_by_none(results: Sequence[WhatIf]) -> list[str]:
    return [symbol for symbol in results[0].not_held if all(symbol in result.not_held for result in results)]


def _totals(
    answers: MemberAnswers[MemberWhatIf],
    totals_of: Callable[[MemberWhatIf], Totals],
    stocks_of: Callable[[MemberWhatIf], Sequence[StockPosition]],
) -> Totals:
    exposures = [Exposure(totals_of(answer).greeks, stocks_of(answer)) for answer in answers.found.values()]
    return Totals(
        equity=answers.total(lambda answer: totals_of(answer).equity),
        balance=answers.total(lambda answer: totals_of(answer).balance),
        greeks=add_greeks(exposures, is_whole=not answers.failures),
    )
