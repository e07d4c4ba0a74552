"""Schwab's OAuth: the login, and an access token that is refreshed as it runs out."""

import asyncio
import json
import logging
import math
from collections.abc import Awaitable, Mapping
from typing import Any, NamedTuple

import httpx2
from authlib.integrations.httpx_client import AsyncOAuth2Client, OAuthError
from filelock import AsyncFileLock

from backends import network
from backends.schwab.broker import SchwabLogin
from backends.schwab.token_file import TokenFile
from runtime.backoff import Backoff
from runtime.clocks import Clocks
from schemas.errors import Failure
from schemas.times import Clock

log = logging.getLogger(__name__)

LOG_IN = "Log in to Schwab again: run `foliocast login schwab`."
REFRESH_EARLY = 300
"""An access token is refreshed this many seconds before it runs out."""
TIMEOUT = 8.0
BACKOFF = Backoff(first=1, longest=30)
_PERMANENT_ERRORS = ("invalid_grant", "refresh_token_authentication_error", "invalid_client")
"""OAuth errors that no retry mends."""


class _FileVersion(NamedTuple):
    """Changes whenever a file is replaced or rewritten."""

    inode: int
    modified_ns: int
    size: int


class TokenRefresher:
    """Keeps the access token in a login's token file valid. Other processes may be doing the same with that file."""

    def __init__(self, login: SchwabLogin, clock: Clock) -> None:
        self._login = login
        self._clocks = Clocks(clock)
        self._path = login.token_file
        self._token: TokenFile | None = None
        self._file_version: _FileVersion | None = None
        """Of the file when it was last read whole."""
        self._refreshing: asyncio.Task[None] | None = None
        """The latest refresh. All the callers that need one while it runs wait for it."""
        self._failure: Failure | None = None
        """Why the latest refresh failed, until one succeeds or the file changes."""
        self._failure_count = 0
        self._failed_at = self._clocks.now()
        self._pause = 0.0
        """No refresh starts until this many seconds after `_failed_at`."""

    async def valid_token(self, *, refused: str | None = None) -> TokenFile:
        """A token that should work. `refused` is an access token that Schwab has just answered with 401."""
        token = self._load()
        if not self._is_good_for(token, REFRESH_EARLY, refused) and self._may_refresh():
            if self._refreshing is None or self._refreshing.done():
                self._refreshing = asyncio.create_task(self._refresh(refused))
            # Shielded, because a new refresh token must reach the file even if every caller gives up waiting.
            await asyncio.shield(self._refreshing)
            token = self._load()
        if self._failure and not self._is_good_for(token, 0, refused):
            raise self._failure.with_traceback(None)
        return token

    def _may_refresh(self) -> bool:
        return self._clocks.age(self._failed_at) >= self._pause

    def _is_good_for(self, token: TokenFile, seconds: float, refused: str | None) -> bool:
        return token.access_token != refused and token.expires_at > self._clocks.wall() + seconds

    def _load(self) -> TokenFile:
        """The newest token. The file is read again only if it has changed."""
        try:
            status = self._path.stat()
            version = _FileVersion(status.st_ino, status.st_mtime_ns, status.st_size)
            if version != self._file_version:
                self._token = TokenFile.read(self._path)
                self._file_version = version
                self._forget_failures()
                self._pause = 0
        except OSError as error:
            raise Failure("unauthorized", f"Cannot read SCHWAB_TOKEN_FILE ({error.strerror}). {LOG_IN}") from None
        except ValueError as error:
            # schwab-py rewrites the file in place, so this may be half of it. The last whole token stays in use.
            if self._token is None:
                raise Failure("unauthorized", f"SCHWAB_TOKEN_FILE {_fault_of_file(error)}. {LOG_IN}") from None
        assert self._token is not None
        return self._token

    async def _refresh(self, refused: str | None) -> None:
        """A failure is recorded and not raised, because the old token may still work."""
        try:
            async with _file_lock(self._login):
                token = self._load()  # another process may have refreshed it while we waited for the lock
                if not self._is_good_for(token, REFRESH_EARLY, refused):
                    await self._replace(token)
        except OSError as error:
            cause = error.strerror or "another process holds its lock"
            self._record_failure(Failure("backend_unavailable", f"Cannot update SCHWAB_TOKEN_FILE ({cause})."))
        except Failure as failure:
            self._record_failure(failure)

    async def _replace(self, old: TokenFile) -> None:
        async with _oauth_client(self._login) as client:
            request = client.refresh_token(_token_url(self._login), refresh_token=old.refresh_token)
            granted = await _granted_fields(request, self._clocks.wall)
        if self._load() != old:
            return  # a new login has arrived meanwhile, and must not be overwritten
        new_fields = {name: value for name, value in granted.items() if value}
        self._token = _checked_token({**old.document, "token": old.document["token"] | new_fields})
        self._forget_failures()
        self._token.write(self._path)

    def _record_failure(self, failure: Failure) -> None:
        self._failure = failure
        self._failure_count += 1
        self._failed_at = self._clocks.now()
        if failure.code == "unauthorized":
            self._pause = math.inf  # a refused refresh token stays so, and nothing is sent until the file changes
        else:
            self._pause = BACKOFF.pause(self._failure_count)
        log.warning("Schwab's access token was not refreshed: %s", failure)

    def _forget_failures(self) -> None:
        self._failure = None
        self._failure_count = 0


def _fault_of_file(error: ValueError) -> str:
    """In our own words, because the error's may quote the file."""
    if isinstance(error, UnicodeDecodeError):
        return "is not UTF-8 text"
    if isinstance(error, json.JSONDecodeError) and not error.doc.strip():
        return "is empty"
    return "is not a whole token file in schwab-py's format"


async def authorization_url(login: SchwabLogin) -> tuple[str, str]:
    """Where the user logs in, and the state that the redirect must bring back."""
    async with _oauth_client(login) as client:
        return client.create_authorization_url(f"{login.api_url}/v1/oauth/authorize")


async def finish_login(login: SchwabLogin, code: str, clock: Clock) -> TokenFile:
    """Exchange the code that the redirect brought for a token, and write the token file."""
    async with _oauth_client(login) as client:
        request = client.fetch_token(_token_url(login), grant_type="authorization_code", code=code)
        granted = await _granted_fields(request, clock)
    token = _checked_token({"creation_timestamp": int(clock()), "token": granted})
    async with _file_lock(login):
        token.write(login.token_file)
    return token


def _oauth_client(login: SchwabLogin) -> AsyncOAuth2Client:
    proxy = network.proxy_for(login.api_url)
    return AsyncOAuth2Client(
        login.client_id,
        login.client_secret,
        redirect_uri=login.callback_url,
        headers={"User-Agent": network.USER_AGENT},
        verify=network.tls_context(),
        proxy=httpx2.Proxy(proxy, ssl_context=network.proxy_tls_context(proxy)) if proxy else None,
        trust_env=False,
    )


def _token_url(login: SchwabLogin) -> str:
    return f"{login.api_url}/v1/oauth/token"


def _file_lock(login: SchwabLogin) -> AsyncFileLock:
    return AsyncFileLock(f"{login.token_file.resolve()}.lock", timeout=2 * TIMEOUT, mode=0o600, run_in_executor=False)


async def _granted_fields(request: Awaitable[Mapping[str, Any]], clock: Clock) -> dict[str, Any]:
    """The token service's reply, with `expires_at` by our clock.

    No error repeats Schwab's text, which can hold a digest of the token.
    """
    try:
        async with asyncio.timeout(TIMEOUT):
            fields = dict(await request)
        fields["expires_at"] = int(clock()) + int(fields["expires_in"])
    except OAuthError as error:
        raise _oauth_failure(error) from None
    except Exception:  # a proxy's HTML, a 5xx or a time-out
        raise _no_token() from None
    if "access_token" not in fields:
        raise _no_token()
    return fields


def _oauth_failure(error: OAuthError) -> Failure:
    # Schwab may give a general code, and name the real cause only in the description.
    text = f"{error.error} {error.description}"
    if not any(code in text for code in _PERMANENT_ERRORS):
        return _no_token()
    message = f"Schwab refused the login, which lasts seven days. {LOG_IN}"
    if error.error == "invalid_client":
        message += " If that fails too, check SCHWAB_CLIENT_ID and SCHWAB_CLIENT_SECRET."
    return Failure("unauthorized", message)


def _checked_token(document: dict[str, Any]) -> TokenFile:
    try:
        return TokenFile.from_document(document)
    except ValueError:
        raise _no_token() from None


def _no_token() -> Failure:
    return Failure(
        "backend_unavailable", "Schwab's token service gave no token. That usually passes; try again shortly."
    )
