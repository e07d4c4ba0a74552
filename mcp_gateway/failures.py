"""Bugs, reported as failures. A client can act on a `Failure`, and it has no use for an exception's text."""

import contextlib
import logging
from collections.abc import Iterator

from schemas.errors import Failure

log = logging.getLogger(__name__)


@contextlib.contextmanager
def unexpected_as_failure(what: str, *, may_have_traded: bool = False) -> Iterator[None]:
    """Log any exception but a `Failure`, and raise a `Failure` in its place. `what` names the work in both."""
    try:
        yield
    except Failure:
        raise
    except Exception as error:
        log.exception("%s failed unexpectedly.", what)
        message = f"{what} failed inside foliocast ({type(error).__name__}). The gateway's log has the cause."
        if may_have_traded:
            advice = "It may or may not have gone through. Look in portfolio_status before you trade again."
            raise Failure("outcome_unknown", f"{message} {advice}") from None
        raise Failure("backend_unavailable", message) from None
