"""What differs between the past of an account on simulated prices, on real ones, and in a sandbox."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, Protocol, Self, TypeVar

from paper_backend.caller import Caller
from paper_backend.ledger import Ledger
from schemas.activity import Valuation
from schemas.times import UtcTime

Item = TypeVar("Item")


class Walk(Protocol[Item]):
    """An account at one place in its past. It moves forward by taking items, such as the ledger's entries."""

    @property
    def at(self) -> UtcTime:
        """It never goes back. No earlier place has a moment after it, and no later place has one before it."""

    def upcoming(self, ledger: Ledger) -> Iterator[Item]:
        """The items that it has yet to take. Read them inside one transaction."""

    def time_of(self, following: Item) -> UtcTime:
        """No later than what `at` will be once it has taken that item."""

    def take(self, following: Item) -> None: ...

    def moments(self, following: Item | None, after: UtcTime) -> Iterator[UtcTime]:
        """When the account is valued as it stands here, in order. Those up to `after` may be left out.

        `following` is None at the end of the ledger.
        """

    async def valuation(self, ledger: Ledger, moment: UtcTime) -> Valuation:
        """Raises `Failure` if the prices cannot be had just now."""

    def copy(self) -> Self: ...


class Past(Protocol):
    """The past on one kind of prices."""

    def opening(self, caller: Caller) -> Walk[Any]:
        """The account as it was opened."""

    async def prices_at(self, caller: Caller, symbol: str, times: Sequence[UtcTime]) -> list[Decimal | None]:
        """As in `PastPrices`. Raises `Failure` if they cannot be had just now."""
