"""The alerts of all of a group's members. Each alert is of one account."""

from typing import TYPE_CHECKING

from portfolio.alerts import AccountAlerts, AlertList
from portfolio.deadline import Deadline
from schemas.errors import Failure
from schemas.groups import MemberAlert
from schemas.rules.groups.parts import Parts
from schemas.rules.groups.snapshots import of_member

if TYPE_CHECKING:
    from portfolio.groups.service import GroupService


async def group_alerts(group: "GroupService", deadline: Deadline) -> AlertList:
    outcomes = await group.each(lambda member: AccountAlerts(member).listed(deadline))
    found = {name: each for name, each in outcomes.items() if not isinstance(each, Failure)}
    failures = {name: each for name, each in outcomes.items() if isinstance(each, Failure)}
    if not found:
        raise group.none_answered(failures)
    return AlertList(
        alerts=[alert for name, listed in found.items() for alert in of_member(MemberAlert, name, listed.alerts)],
        values={alert_id: value for listed in found.values() for alert_id, value in listed.values.items()},
        warnings=Parts(found, failures, modes={}).warnings(lambda listed: listed.warnings),
    )
