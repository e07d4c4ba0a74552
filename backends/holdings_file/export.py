"""What a positions export says. `reading.read_export` gives one."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple

from schemas.instruments import Instrument
from schemas.times import UtcTime

HoldingKind = Literal["stock", "option", "bond", "other"]
"""A fund is a `stock`. `other` is anything whose value may not be its quantity times a quote, such as a future."""


@dataclass(frozen=True, kw_only=True)
class ExportedHolding:
    """One row. An instrument can have several. Amounts are dollars, and what the file does not say is None."""

    line: int
    instrument: Instrument
    """A row with no symbol has its description for one. An adjusted option has its terms, and the kind `other`."""
    kind: HoldingKind
    quantity: Decimal | None
    """Negative when short. An option's is contracts, and a bond's its face value."""
    price: Decimal | None
    """Per share. A bond's is per 100 of face value."""
    value: Decimal | None
    """Negative when short. It is the file's own figure if it has one."""
    cost: Decimal | None
    """Of the whole row, and negative when short."""


@dataclass(frozen=True, kw_only=True)
class UnreadRow:
    """A row that may hold money, and could not be understood at all."""

    line: int
    problem: str


class NamedAccount(NamedTuple):
    """Either may be empty. A number may be masked but for its last digits."""

    number: str
    name: str


@dataclass(frozen=True, kw_only=True)
class Export:
    """One account of a file, or all of them as one."""

    holdings: tuple[ExportedHolding, ...]
    cash: Decimal | None
    """With pending cash and the settlement fund. None if the file has no row for any."""
    unread: tuple[UnreadRow, ...]
    """While there is one, the account's total is unknown."""
    remarks: tuple[str, ...]
    """What was only partly understood, each with its line."""
    as_of: UtcTime | None
    """When the file says that it was made. For a statement of a period, it is the last day's close."""
    modified_at: UtcTime
    accounts: tuple[str, ...]
    """The name and number of each that the file names, whichever was picked."""
    taken: tuple[NamedAccount, ...] = ()
    """Those of them that the holdings are from."""
