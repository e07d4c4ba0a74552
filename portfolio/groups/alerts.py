"""The alerts of all of a group's members. Each alert is of one account."""

from typing import TYPE_CHECKING

from portfolio.alerts import AccountAlerts, AlertList
from portfolio.deadline import Deadline
from portfolio.groups.reads import none_answered, split
from schemas.groups import MemberAlert
from schemas.rules.groups.member_answers import MemberAnswers
from schemas.rules.groups.snapshots import of_member

if TYPE_CHECKING:
    from portfolio.groups.service import GroupService


async def group_alerts(group: "GroupService", deadline: Deadline) -> AlertList:
    found, failures = split(await group.each(lambda member: AccountAlerts(member).listed(deadline)))
    if not found:
        raise none_answered(group.name, failures)
    return AlertList(
        alerts=[alert for name, listed in found.items() for alert in of_member(MemberAlert, name, listed.alerts)],
        values={alert_id: value for listed in found.values() for alert_id, value in listed.values.items()},
        warnings=MemberAnswers(found, failures, modes={}).warnings(lambda listed: listed.warnings),
    )
