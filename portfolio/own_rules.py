"""The rules that a gateway's or a worker's own settings give an account, through any number of reloads."""

from dataclasses import dataclass

from schemas.account_ref import AccountRef
from schemas.order_rules import NO_RULES, OrderRules


@dataclass
class OwnRules:
    """They are stored in the database, so that they bind the other processes too."""

    rules: OrderRules = NO_RULES
    withdrawn: OrderRules = NO_RULES
    """Those that a reload has taken out of the accounts file, and that are to go from the database too."""
    stored_for: AccountRef | None = None
    """None until the database has taken both."""

    @property
    def any_to_store(self) -> bool:
        return self.rules.any_set or self.withdrawn.any_set

    def is_due(self, account: AccountRef) -> bool:
        return self.any_to_store and self.stored_for != account

    def replaced_by(self, rules: OrderRules) -> "OwnRules":
        """After a reload. What the database has not yet been told to withdraw is still to be withdrawn."""
        earlier = self.rules if self.stored_for else self.withdrawn.updated_by(self.rules)
        return OwnRules(rules, withdrawn=earlier.unset_in(rules))
