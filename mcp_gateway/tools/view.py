"""The tool that shows the web page in the chat, and that the page there asks for its figures."""

from typing import TYPE_CHECKING

from mcp_gateway import answers, app_page
from mcp_gateway.tools.tool import Arguments, Tool
from portfolio.deadline import Deadline
from portfolio.views import questions
from portfolio.views.summary import summary_of
from schemas.rules import arguments

if TYPE_CHECKING:
    from portfolio.groups.service import AccountOrGroup


def _parse_view(given: Arguments) -> Arguments | None:
    view = given.get("view")
    if arguments.unset(view):
        return None
    if not isinstance(view, dict):
        raise arguments.refuse("view", view, "left out")
    return view


async def _show_portfolio(scope: "AccountOrGroup", view: Arguments | None, deadline: Deadline) -> str:
    if view is not None:
        return answers.text(await questions.answer(scope, view.get("question"), view, deadline))
    read = await scope.read(deadline)
    summary = summary_of(await questions.overview(scope, read.snapshot, read.age_ms))
    warnings = read.snapshot.summary.warnings
    return answers.text({"summary": summary, "warnings": warnings, "freshness": answers.freshness_of(read)})


SHOW_PORTFOLIO = Tool(
    name="show_portfolio",
    title="Show the portfolio",
    description=(
        "Shows the user an interactive view: equity chart, allocation, positions, orders and what-if. Use it when "
        "they ask to see the portfolio or a chart. You get a short summary. If your client shows no view, tell the "
        "user to run `foliocast web`."
    ),
    # The page's own questions go through this tool. One of their own would be listed to every model.
    properties={"view": {"type": "object"}},
    unlisted_arguments=("view",),
    meta={"ui": {"resourceUri": app_page.URI}},
    parse=_parse_view,
    run=_show_portfolio,
    run_for_group=_show_portfolio,
)
