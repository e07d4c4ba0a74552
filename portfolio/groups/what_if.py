"""A what-if on a group: each member under the same scenario, after its own trades."""

from collections import defaultdict
from typing import TYPE_CHECKING

from portfolio.deadline import Deadline
from portfolio.results import GroupAnswered
from portfolio.what_if import what_if_with_shares
from schemas.errors import Failure
from schemas.rules.groups.what_if import add_what_ifs
from schemas.rules.what_if.request import TradeItem, WhatIfRequest, of_trade
from schemas.rules.what_if.results import WhatIf

if TYPE_CHECKING:
    from portfolio.groups.service import GroupService


async def group_what_if(group: "GroupService", request: WhatIfRequest, deadline: Deadline) -> GroupAnswered[WhatIf]:
    """A trade that cannot be made fails the whole what-if, as it does for one account."""
    items: dict[str | None, list[TradeItem]] = defaultdict(list)
    for item in request.items:
        items[await _member_for(group, item, deadline)].append(item)
    outcomes = await group.each(
        lambda member: what_if_with_shares(member, request._replace(items=tuple(items.get(member.name, ()))), deadline)
    )
    for name, outcome in outcomes.items():
        if name in items and isinstance(outcome, Failure):
            raise Failure(outcome.code, f"{name}: {outcome}", outcome.retry_after_s)
    parts, read = group.gathered(outcomes)
    return GroupAnswered(add_what_ifs(parts), read)


async def _member_for(group: "GroupService", item: TradeItem, deadline: Deadline) -> str | None:
    """The name of the account in which the trade is to be made."""
    if item.account is not None:
        selected = await group.select(item.account, deadline, f"trades[{item.place}].account")
        if selected is not group:
            return selected.name
    message = f"`account` must say in which account it is made: {', '.join(group.members)}."
    raise of_trade(item.place, Failure("invalid_request", message))
