"""The HTTP response for each thing that can go wrong in a route."""

import logging
import sqlite3

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from paper_backend import database
from paper_backend.errors import RequestRefused
from schemas import wire
from schemas.errors import Failure

log = logging.getLogger(__name__)

_STATUS_OF_FAILURE = {"invalid_request": 422, "rejected": 400, "rate_limited": 429}
# After these errors SQLite is known not to have committed. After another, such as a failed sync, it may have.
_NOT_COMMITTED = {
    "SQLITE_FULL": "The paper database's disk is full, so nothing was changed. Free some space, and try again.",
    "SQLITE_IOERR_WRITE": "The paper database's disk refused a write, so nothing was changed. Is it full?",
    "SQLITE_IOERR_SHMSIZE": "The paper database's disk refused a write, so nothing was changed. Is it full?",
    "SQLITE_READONLY": "The paper database or its disk is read-only, so nothing was changed.",
    "SQLITE_BUSY": "Another program has locked the paper database, so nothing was changed. Try again.",
}


def error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _detail_response(error.detail, error.status_code)
    if isinstance(error, RequestRefused):
        return _detail_response(str(error), error.status)
    if isinstance(error, Failure):
        return _failure_response(request, error)
    if isinstance(error, sqlite3.DatabaseError):
        return _database_response(request, error)
    return _detail_response("The paper backend failed. Its log has the cause.", 500)


def _database_response(request: Request, error: sqlite3.DatabaseError) -> Response:
    log.warning("The paper database failed: %s", error)
    if database.is_damage(error):
        # A read gets 409 too, as from `FileGuard`, because a 503 would advise trying again.
        damage = database.damage_message(request.app.state.database_name, str(error))
        return _detail_response(f"Nothing was changed. {damage}", 409)
    # An error that Python raises by itself has no name.
    refusal = _NOT_COMMITTED.get(getattr(error, "sqlite_errorname", ""))
    if refusal is None:
        return _detail_response(f"The paper database failed: {error}.", 500)
    return _detail_response(refusal, _status_of_no_change(request))


def _failure_response(request: Request, failure: Failure) -> Response:
    # Any other failure is the price source's. It is never a 401, which would blame the caller's token.
    status = _STATUS_OF_FAILURE.get(failure.code, _status_of_no_change(request))
    retry_after = failure.reply().error.retry_after_s
    headers = {"Retry-After": str(retry_after)} if retry_after else {}
    return _detail_response(str(failure), status, headers)


def _status_of_no_change(request: Request) -> int:
    """A 5xx after a write would tell the caller that the trade may have happened."""
    return 503 if request.method == "GET" else 409


def _detail_response(detail: str, status: int, headers: dict[str, str] | None = None) -> Response:
    return Response(wire.encode({"detail": detail}), status, headers, "application/json")
