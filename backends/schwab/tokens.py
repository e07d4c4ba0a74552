"""Schwab's OAuth: the login, and an access token that is refreshed as it runs out."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Mapping
from typing import Any

from authlib.integrations.httpx_client import AsyncOAuth2Client, OAuthError
from filelock import AsyncFileLock

from backends.schwab.token_file import TokenFile
from runtime.backoff import Backoff
from schemas.errors import Failure
from schemas.logins import SchwabLogin
from schemas.times import Clock

log = logging.getLogger(__name__)

LOG_IN = "Log in to Schwab again: run `foliocast login schwab`."
REFRESH_EARLY = 300
TIMEOUT = 8.0
BACKOFF = Backoff(first=1, longest=30)
_DEAD = ("invalid_grant", "refresh_token_authentication_error", "invalid_client")


class TokenRefresher:
    def __init__(self, login: SchwabLogin, clock: Clock) -> None:
        self._login, self._clock, self._path = login, clock, login.token_file
        self._token: TokenFile | None = None
        self._version: tuple[int, ...] | None = None  # of the file that `_token` was read from
        self._refreshing: asyncio.Task[None] | None = None
        self._failure: Failure | None = None
        self._failures, self._retry_at = 0, 0.0

    async def access(self, *, refused: str | None = None) -> TokenFile:
        """A token that should work. `refused` is an access token that Schwab has just answered with 401."""
        token = self._current()
        if not self._lasts(token, refused, REFRESH_EARLY) and self._clock() >= self._retry_at:
            if self._refreshing is None or self._refreshing.done():
                self._refreshing = asyncio.create_task(self._refresh(refused))
            await asyncio.shield(self._refreshing)  # a new refresh token must reach the file, whoever gives up waiting
            token = self._current()
        if self._failure and not self._lasts(token, refused, 0):
            raise self._failure.with_traceback(None)
        return token

    def _lasts(self, token: TokenFile, refused: str | None, seconds: float) -> bool:
        return token.access_token != refused and token.expires_at > self._clock() + seconds

    def _current(self) -> TokenFile:
        try:
            status = self._path.stat()
            if (version := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._version:
                self._token, self._version = TokenFile.read(self._path), version
                self._failure, self._failures, self._retry_at = None, 0, 0
        except OSError as error:
            raise Failure("unauthorized", f"Cannot read SCHWAB_TOKEN_FILE ({error.strerror}). {LOG_IN}") from None
        except ValueError:
            pass  # schwab-py rewrites the file in place, so this may be half of it
        if self._token is None:
            raise Failure(
                "unauthorized", f"SCHWAB_TOKEN_FILE is not a whole token file in schwab-py's format. {LOG_IN}"
            )
        return self._token

    async def _refresh(self, refused: str | None) -> None:
        try:
            async with _lock(self._login):
                if not self._lasts(old := self._current(), refused, REFRESH_EARLY):  # or another process has done it
                    await self._replace(old)
        except OSError as error:
            cause = error.strerror or "another process holds its lock"
            self._fail(Failure("backend_unavailable", f"Cannot update SCHWAB_TOKEN_FILE ({cause})."))
        except Failure as failure:
            self._fail(failure)

    async def _replace(self, old: TokenFile) -> None:
        async with _client(self._login) as client:
            fields = await _granted(
                client.refresh_token(_token_url(self._login), refresh_token=old.refresh_token), self._clock
            )
        fields = {**old.document["token"], **{name: value for name, value in fields.items() if value}}
        if self._current() == old:  # or a new login has arrived meanwhile
            self._token, self._failure, self._failures = _checked({**old.document, "token": fields}), None, 0
            self._token.write(self._path)

    def _fail(self, failure: Failure) -> None:
        # A dead refresh token stays dead, so nothing is sent until the file changes.
        self._failure, self._failures = failure, self._failures + 1
        pause = BACKOFF.pause(self._failures)
        self._retry_at = float("inf") if failure.code == "unauthorized" else self._clock() + pause
        log.warning("Schwab's access token was not refreshed: %s", failure)


async def authorization_url(login: SchwabLogin) -> tuple[str, str]:
    """Where the user logs in, and the state that the redirect must bring back."""
    async with _client(login) as client:
        return client.create_authorization_url(f"{login.api_url}/v1/oauth/authorize")


async def finish_login(login: SchwabLogin, code: str, clock: Clock) -> TokenFile:
    async with _client(login) as client:
        fields = await _granted(
            client.fetch_token(_token_url(login), grant_type="authorization_code", code=code), clock
        )
    token = _checked({"creation_timestamp": int(clock()), "token": fields})
    async with _lock(login):
        token.write(login.token_file)
    return token


def _client(login: SchwabLogin) -> AsyncOAuth2Client:
    return AsyncOAuth2Client(login.client_id, login.client_secret, redirect_uri=login.callback_url, trust_env=False)


def _token_url(login: SchwabLogin) -> str:
    return f"{login.api_url}/v1/oauth/token"


def _lock(login: SchwabLogin) -> AsyncFileLock:
    return AsyncFileLock(f"{login.token_file.resolve()}.lock", timeout=2 * TIMEOUT, mode=0o600, run_in_executor=False)


async def _granted(request: Awaitable[Mapping[str, Any]], clock: Clock) -> dict[str, Any]:
    """No error repeats Schwab's text, which can hold a digest of the token."""
    try:
        async with asyncio.timeout(TIMEOUT):
            fields = dict(await request)
        return {
            **fields,
            "access_token": fields["access_token"],
            "expires_at": int(clock()) + int(fields["expires_in"]),
        }
    except OAuthError as error:
        if any(sign in f"{error.error} {error.description}" for sign in _DEAD):
            check = " If that fails too, check SCHWAB_CLIENT_ID and SCHWAB_CLIENT_SECRET." * (
                error.error == "invalid_client"
            )
            raise Failure(
                "unauthorized", f"Schwab refused the login, which lasts seven days. {LOG_IN}{check}"
            ) from None
    except Exception:  # a proxy's HTML, a 5xx or a time-out
        pass
    raise _no_token()


def _checked(document: dict[str, Any]) -> TokenFile:
    with contextlib.suppress(ValueError):
        return TokenFile.of(document)
    raise _no_token()


def _no_token() -> Failure:
    return Failure(
        "backend_unavailable", "Schwab's token service gave no token. That usually passes; try again shortly."
    )
