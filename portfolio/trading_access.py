"""How an account may be traded."""

from dataclasses import dataclass, field
from typing import Protocol

from backends.protocol import BrokerOrders, TradingBackend
from portfolio.deadline import Deadline
from portfolio.own_rules import OwnRules
from portfolio.results import TradeResult
from schemas.orders import Order


@dataclass(frozen=True, kw_only=True)
class TradingAccess:
    """An account has either a `platform`, which makes plans itself, or a `broker`, which needs the database."""

    platform: TradingBackend | None = None
    broker: BrokerOrders | None = None
    own_rules: OwnRules = field(default_factory=OwnRules)
    """Those in the database bind this process as well."""
    stores_rules: bool = True
    approve_in_client: bool = False

    @property
    def has_rules_to_store(self) -> bool:
        return self.stores_rules and self.own_rules.any_to_store


class Trader(Protocol):
    """`OrderGate`, or where there is no database `UngatedTrader`. `by` says who asks, and holds no secret."""

    async def plan(self, account_id: str, order: Order, by: str, deadline: Deadline) -> TradeResult: ...

    async def confirm(self, account_id: str, trade_id: str, by: str, deadline: Deadline) -> TradeResult: ...

    async def cancel(self, account_id: str, trade_id: str, by: str, deadline: Deadline) -> TradeResult: ...
