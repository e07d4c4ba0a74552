"""A group's what-if, from those of its members."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from schemas.rules.groups.greeks import Exposure, add_greeks
from schemas.rules.groups.parts import Parts
from schemas.rules.what_if.account import largest_first
from schemas.rules.what_if.notices import listed
from schemas.rules.what_if.results import Totals, WhatIf
from schemas.snapshot import Notice, StockPosition


class MemberWhatIf(NamedTuple):
    """A what-if, with the shares that count towards the greeks of options in other accounts."""

    result: WhatIf
    stocks_before: Sequence[StockPosition]
    stocks_after: Sequence[StockPosition]


def add_what_ifs(parts: Parts[MemberWhatIf]) -> WhatIf:
    results = {name: part.result for name, part in parts.found.items()}
    not_held = _held_by_none(list(results.values())) if not parts.failures else []
    warnings = parts.warnings(lambda part: [each for each in part.result.warnings if each.code != "not_held"])
    if not_held:
        warnings.append(Notice("not_held", f"`moves` names {listed(not_held)}, which no account holds."))
    effects = [replace(effect, account=name) for name, result in results.items() for effect in result.positions]
    return WhatIf(
        as_of=min(result.as_of for result in results.values()),
        before=_totals(parts, lambda part: part.result.before, lambda part: part.stocks_before),
        after=_totals(parts, lambda part: part.result.after, lambda part: part.stocks_after),
        pl=parts.total(lambda part: part.result.pl),
        positions=largest_first(effects),
        trades=[replace(fill, account=name) for name, result in results.items() for fill in result.trades],
        not_held=not_held,
        warnings=warnings,
    )


def _held_by_none(results: Sequence[WhatIf]) -> list[str]:
    return [symbol for symbol in results[0].not_held if all(symbol in result.not_held for result in results)]


def _totals(
    parts: Parts[MemberWhatIf],
    totals_of: Callable[[MemberWhatIf], Totals],
    stocks_of: Callable[[MemberWhatIf], Sequence[StockPosition]],
) -> Totals:
    exposures = [Exposure(totals_of(part).greeks, stocks_of(part)) for part in parts.found.values()]
    return Totals(
        equity=parts.total(lambda part: totals_of(part).equity),
        balance=parts.total(lambda part: totals_of(part).balance),
        greeks=add_greeks(exposures, is_whole=not parts.failures),
    )
