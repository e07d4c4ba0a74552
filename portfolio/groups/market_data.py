"""Which member gives a group its quotes, chains and pulse."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from portfolio.deadline import Deadline
from schemas.errors import Failure

if TYPE_CHECKING:
    from portfolio.groups.service import GroupService
    from portfolio.service import AccountService

T = TypeVar("T")


async def from_best_source(
    group: "GroupService", question: Callable[["AccountService", Deadline], Awaitable[T]], deadline: Deadline
) -> tuple[str, T]:
    """The name and the answer of the first member that has real prices and answers.

    Simulated prices are used only if no member has real ones. They never stand in for a source that is failing.
    """
    simulated = []
    failures: dict[str, Failure] = {}
    for place, (name, member) in enumerate(group.members.items(), start=1):
        own_deadline = deadline if place == len(group.members) else deadline.halved()
        try:
            if name in group.simulated or await _says_it_is_simulated(member, own_deadline):
                simulated.append(name)
                continue
            return name, await question(member, own_deadline)
        except Failure as failure:
            failures[name] = failure
    outages = {name: failure for name, failure in failures.items() if failure.code != "unsupported"}
    if simulated and not outages:
        for name in simulated:
            try:
                return name, await question(group.members[name], deadline)
            except Failure as failure:
                outages[name] = failure
    # A member that has no market data at all is named only if no other has failed.
    name, first = next(iter((outages or failures).items()))
    raise Failure(first.code, f"{name}: {first}", first.retry_after_s)


async def _says_it_is_simulated(member: "AccountService", deadline: Deadline) -> bool:
    await member.token_check.account_id(deadline)
    return member.account_kind == "paper_simulated"
