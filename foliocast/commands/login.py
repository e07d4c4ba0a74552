"""`foliocast login schwab`."""

import time
import webbrowser
from urllib.parse import parse_qs, urlsplit

import click
import uvloop

from backends.schwab import tokens
from foliocast.settings import Settings, logins
from runtime.variables import Variables
from schemas.errors import CommandFailed, Failure, Misconfigured
from schemas.times import NewYorkTime


def log_in_to_schwab(settings: Settings) -> None:
    login = logins.schwab(Variables(settings.environ))
    if not login.callback_url:
        raise Misconfigured("SCHWAB_CALLBACK_URL must be set to log in. It is the callback URL of your Schwab app.")
    try:
        login.token_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        url, state = uvloop.run(tokens.authorization_url(login))
        print(f"Log in to Schwab at:\n\n  {url}\n", flush=True)
        webbrowser.open(url)
        print(f"The browser ends on a page at {login.callback_url}, which need not load.")
        code = _code_in(click.prompt("Paste that page's whole address, promptly"), state)
        token = uvloop.run(tokens.finish_login(login, code, time.time))
    except OSError as error:
        raise CommandFailed(f"Cannot write SCHWAB_TOKEN_FILE ({error.strerror}).") from None
    except Failure:
        raise CommandFailed(
            "Schwab gave no token for that address, which works once and only briefly. Run this again. If it still "
            "fails, check SCHWAB_CLIENT_ID, SCHWAB_CLIENT_SECRET and SCHWAB_CALLBACK_URL."
        ) from None
    print(f"Wrote {login.token_file}. Log in again before {NewYorkTime.at(token.login_ends_at)}.")


def _code_in(address: str, state: str) -> str:
    try:
        query = parse_qs(urlsplit(address.strip(" \t'\"")).query)
    except ValueError:
        query = {}
    if "code" not in query:
        raise CommandFailed("That address has no `code`. Run this again, and copy the address after the last step.")
    if query.get("state") != [state]:
        raise CommandFailed("That address is from another login. Run this again, and use the link that it prints.")
    return query["code"][0]
