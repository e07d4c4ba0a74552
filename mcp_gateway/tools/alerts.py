"""The tools that set, list and delete alerts."""

from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from mcp_gateway import answers
from mcp_gateway.tools.tool import Tool, no_arguments
from portfolio.alerts import AccountAlerts, AlertList
from portfolio.deadline import Deadline
from portfolio.groups.alerts import group_alerts
from schemas.alerts import DIRECTIONS, MAX_NOTE_LENGTH, METRICS, Alert
from schemas.rules import alert_arguments
from schemas.rules.alert_arguments import AlertRequest

if TYPE_CHECKING:
    from portfolio.groups.service import GroupService
    from portfolio.service import AccountService


def _fields(alert: Alert) -> dict[str, object]:
    return {name: value for name, value in asdict(alert).items() if value is not None}


async def _set_alert(service: "AccountService", request: AlertRequest, deadline: Deadline) -> str:
    alert, value, message, warnings = await AccountAlerts(service).arm(request, deadline)
    return answers.text({**_fields(alert), "value": value, "message": message, "warnings": warnings})


SET_ALERT = Tool(
    name="set_alert",
    title="Set an alert",
    description=(
        "Fires once, when a figure is strictly above or below `threshold`. equity, day_pl and day_pl_pct are the "
        "account's. The rest need a held `symbol`, and cover its shares and options together; price is the "
        "underlying's, delta is in shares. A loss of 2% is day_pl_pct below -2. Tell the user the `message` and "
        "any `warnings`."
    ),
    properties={
        "metric": {"type": "string", "enum": list(METRICS)},
        "direction": {"type": "string", "enum": list(DIRECTIONS)},
        "threshold": {"type": "number"},
        "symbol": {"type": "string"},
        "note": {"type": "string", "maxLength": MAX_NOTE_LENGTH},
    },
    required=("metric", "direction", "threshold"),
    parse=alert_arguments.alert_request,
    run=_set_alert,
    read_only=False,
    may_trade=False,
    idempotent=False,  # once the first has fired, the same call arms another
    needs_database=True,
)


async def _list_alerts(service: "AccountService", request: None, deadline: Deadline) -> str:
    return _list_text(await AccountAlerts(service).listed(deadline))


async def _list_group_alerts(group: "GroupService", request: None, deadline: Deadline) -> str:
    return _list_text(await group_alerts(group, deadline))


def _list_text(listed: AlertList) -> str:
    rows = []
    for alert in listed.alerts:
        row = _fields(alert)
        if alert.status == "armed":
            row["value_now"] = listed.values[alert.alert_id]
        rows.append(row)
    if listed.warnings:
        return answers.text({"alerts": rows, "warnings": listed.warnings})
    return answers.text({"alerts": rows})


LIST_ALERTS = Tool(
    name="list_alerts",
    title="List alerts",
    description="Armed and fired alerts. One whose `value_now` is null cannot fire at present.",
    parse=no_arguments,
    run=_list_alerts,
    run_for_group=_list_group_alerts,
    needs_database=True,
)


async def _delete_alert(service: "AccountService", alert_id: str, deadline: Deadline) -> str:
    return answers.text(await AccountAlerts(service).delete(alert_id, deadline))


DELETE_ALERT = Tool(
    name="delete_alert",
    title="Delete an alert",
    description="Deletes an armed or a fired alert.",
    properties={"alert_id": {"type": "string"}},
    required=("alert_id",),
    parse=alert_arguments.alert_id,
    run=_delete_alert,
    read_only=False,
    may_trade=False,
    destructive=True,
    needs_database=True,
)

TOOLS: list[Tool[Any]] = [SET_ALERT, LIST_ALERTS, DELETE_ALERT]
