"""The platform's routes for an account's past."""

from starlette.requests import Request

from paper_backend.caller import Caller
from paper_backend.past.activity import activity_page


class PastRoutes:
    """The handlers of those routes."""

    async def activity(self, request: Request, caller: Caller) -> object:
        return activity_page(caller.ledger, request.query_params.get("cursor") or None)
