"""What `foliocast doctor` says of the tokens and the OAuth provider that only an HTTP gateway needs."""

import contextlib

from backends.broker import Finding
from backends.http import HttpPool
from foliocast.settings import Settings
from schemas.errors import Failure, Misconfigured


async def check_sign_in(settings: Settings) -> list[Finding]:
    findings = [
        Finding("warn", "token", f"{scope.label}: {sentence} An HTTP gateway needs it.")
        for scope in settings.scopes
        for sentence in scope.bearers.missing
    ]
    try:
        settings.require_distinct_tokens()
    except Misconfigured as error:
        findings.append(Finding("warn", "token", f"{error} An HTTP gateway refuses this file."))
    has_subjects = any(scope.bearers.subjects for scope in settings.scopes)
    if settings.oauth is None:
        if has_subjects:
            findings.append(Finding("warn", "OAuth", "`subjects` reach nothing without FOLIOCAST_OAUTH_ISSUER."))
        return findings
    if not has_subjects:
        findings.append(Finding("warn", "OAuth", "Nobody can sign in, since no account or group has `subjects`."))
    return [*findings, await _check_issuer(settings.oauth.issuer, settings.service.timeout)]


async def _check_issuer(issuer: str, timeout: float) -> Finding:
    from mcp_gateway.issuer_keys import IssuerKeys

    pool = HttpPool()
    try:
        with contextlib.closing(IssuerKeys(issuer, pool)) as keys:
            await keys.check(timeout)
    except Failure as failure:
        return Finding("FAIL", "OAuth", f"The keys of {issuer} cannot be read. {failure}")
    finally:
        await pool.close()
    return Finding("ok", "OAuth", f"{issuer} publishes its keys.")
