"""The user's weekly login to Schwab: the dialogue of `foliocast login schwab`, and doctor's check of when it ends."""

import time
import webbrowser
from collections.abc import Iterator, Sequence
from urllib.parse import parse_qs, urlsplit

import click
import uvloop

from backends.broker import Finding
from backends.schwab.broker import SchwabLogin
from backends.schwab.token_file import TokenFile
from backends.schwab.tokens import authorization_url, finish_login
from schemas.errors import CommandFailed, Failure, Misconfigured
from schemas.times import Clock, NewYorkTime

EXPIRY_NOTICE = 86_400
"""How many seconds before a login ends doctor begins to warn of it."""


def log_in(login: SchwabLogin) -> None:
    """Send the user to Schwab in a browser, exchange the code that comes back for tokens, and write the token file."""
    if not login.callback_url:
        raise Misconfigured("SCHWAB_CALLBACK_URL must be set to log in. It is the callback URL of your Schwab app.")
    try:
        login.token_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        url, state = uvloop.run(authorization_url(login))
        print(f"Log in to Schwab at:\n\n  {url}\n", flush=True)
        webbrowser.open(url)
        print(f"The browser ends on a page at {login.callback_url}, which need not load.")
        address = click.prompt("Paste that page's whole address, promptly")
        code = _authorization_code(address, state)
        token = uvloop.run(finish_login(login, code, time.time))
    except OSError as error:
        raise CommandFailed(f"Cannot write SCHWAB_TOKEN_FILE ({error.strerror}).") from None
    except Failure:
        raise CommandFailed(
            "Schwab gave no token for that address, which works once and only briefly. Run this again. If it still "
            "fails, check SCHWAB_CLIENT_ID, SCHWAB_CLIENT_SECRET and SCHWAB_CALLBACK_URL."
        ) from None
    print(f"Wrote {login.token_file}. Log in again before {NewYorkTime.at(token.login_ends_at)}.")


def _authorization_code(address: str, state: str) -> str:
    """The code in the address that the user pasted. Its `state` proves that it answers this login and no other."""
    try:
        query = parse_qs(urlsplit(address.strip(" \t'\"")).query)
    except ValueError:
        query = {}
    if "code" not in query:
        raise CommandFailed("That address has no `code`. Run this again, and copy the address after the last step.")
    if query.get("state") != [state]:
        raise CommandFailed("That address is from another login. Run this again, and use the link that it prints.")
    return query["code"][0]


def check_expiry(logins: Sequence[SchwabLogin], clock: Clock) -> Iterator[Finding]:
    """Say when each login ends. Accounts that share a token file share one finding."""
    for path in sorted({login.token_file for login in logins}):
        try:
            ends_at = TokenFile.read(path).login_ends_at
        except (OSError, ValueError):
            continue  # Doctor's check of the backend, or of the prices, reports a file that cannot be read.
        try:
            when = NewYorkTime.at(int(ends_at))
        except (ValueError, OverflowError, OSError):
            message = (
                "`creation_timestamp` in SCHWAB_TOKEN_FILE is not a time in seconds, so the login's end is unknown."
            )
            yield Finding("warn", "login", message)
            continue
        seconds_left = ends_at - clock()
        if seconds_left > EXPIRY_NOTICE:
            yield Finding("ok", "login", f"The Schwab login lasts until {when}.")
        else:
            verb = "expires" if seconds_left > 0 else "expired"
            advice = "Log in again: run `foliocast login schwab`."
            yield Finding("warn", "login", f"The Schwab login {verb} at {when}. {advice}")
