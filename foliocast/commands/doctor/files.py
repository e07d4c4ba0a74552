"""What `foliocast doctor` says of a positions export."""

import time
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal

from backends.broker import Finding
from backends.holdings_file.age import FileAge
from backends.holdings_file.export import Export, HoldingKind
from backends.holdings_file.source import HoldingsSource
from backends.holdings_file.watching import WatchedExport
from runtime.clocks import Clocks
from schemas.errors import Failure
from schemas.rules.assembly import total
from schemas.rules.what_if.notices import listed

CHECK = "file"
_KINDS: dict[HoldingKind, str] = {"stock": "Stocks and funds", "option": "Options", "bond": "Bonds", "other": "Other"}


async def check_file(label: str, source: HoldingsSource) -> list[Finding]:
    """Each finding begins with `label`, the account's."""
    try:
        export = await WatchedExport(source.path, source.part, Clocks()).read()
    except Failure as failure:
        findings = [Finding("FAIL", CHECK, str(failure))]
    else:
        findings = list(_findings(source, export))
    return [finding._replace(message=f"{label}: {finding.message}") for finding in findings]


def _findings(source: HoldingsSource, export: Export) -> Iterator[Finding]:
    yield Finding("ok", CHECK, f"{source.path} {FileAge.of(export, time.time()).in_words()}.")
    yield Finding("ok", CHECK, _accounts(export, source.part))
    counts = Counter(holding.kind for holding in export.holdings)
    yield Finding("ok", CHECK, " ".join(f"{name}: {counts[kind]:,}." for kind, name in _KINDS.items()))
    if export.cash is None:
        yield Finding("warn", CHECK, "It has no row for cash, so the balance is 0.")
    else:
        yield Finding("ok", CHECK, f"Cash: {export.cash:,.2f}.")
    yield _total(export, has_broker=source.price_login is not None)
    for row in export.unread:
        yield Finding("warn", CHECK, f"Line {row.line} was not read: {row.problem}")
    for remark in export.remarks:
        yield Finding("warn", CHECK, remark)


def _accounts(export: Export, part: str | None) -> str:
    if not export.accounts:
        return "It names no account."
    named = f"Its accounts: {listed(export.accounts)}."
    if part is not None:
        return f"{named} Only the one that {part!r} picks is used."
    if len(export.accounts) > 1:
        return f"{named} All count as one."
    return named


def _total(export: Export, *, has_broker: bool) -> Finding:
    if export.unread:
        return Finding("warn", CHECK, "The total is unknown while a row cannot be read.")
    amount = total([export.cash or Decimal(0), *(holding.value for holding in export.holdings)])
    if amount is not None:
        return Finding("ok", CHECK, f"Total at the file's prices: {amount:,.2f}.")
    unvalued = listed([f"{each.instrument} (line {each.line})" for each in export.holdings if each.value is None])
    if has_broker:
        return Finding("ok", CHECK, f"It has no value for {unvalued}, so the total needs the broker's prices.")
    return Finding("warn", CHECK, f"It has no value for {unvalued}, so the total is unknown. Set FOLIOCAST_PRICES.")
