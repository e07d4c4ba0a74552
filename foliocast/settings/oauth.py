"""FOLIOCAST_OAUTH_ISSUER and FOLIOCAST_PUBLIC_URL."""

from typing import NamedTuple
from urllib.parse import urlsplit

from runtime.variables import Variables, is_https_or_loopback
from schemas.errors import Misconfigured

ISSUER = "FOLIOCAST_OAUTH_ISSUER"
PUBLIC_URL = "FOLIOCAST_PUBLIC_URL"
DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class OAuthSettings(NamedTuple):
    """Neither has a final slash."""

    issuer: str
    base_url: str
    """Where clients reach the gateway, without its `/mcp`."""


def read_public_url(variables: Variables) -> str | None:
    """Spelled as clients spell it in `Host` and in a token's audience: in lower case, and with no default port."""
    url = variables.url(PUBLIC_URL)
    if url is None:
        return None
    if set(url) & set('"\\?#'):  # it is quoted in WWW-Authenticate, and paths are added to it
        raise variables.refusal(PUBLIC_URL, "a URL with no quote, backslash, ? or #")
    parts = urlsplit(url)
    host = parts.netloc.lower().removesuffix(DEFAULT_PORTS[parts.scheme])
    return f"{parts.scheme}://{host}{parts.path.removesuffix('/mcp')}"


def read_oauth(variables: Variables) -> OAuthSettings | None:
    issuer = variables.url(ISSUER)
    base_url = read_public_url(variables)
    if issuer is None:
        return None
    if base_url is None:
        raise Misconfigured(f"{ISSUER} is set, so {PUBLIC_URL} must be too: the gateway's URL as its clients know it.")
    for name, url in (ISSUER, issuer), (PUBLIC_URL, base_url):
        if not is_https_or_loopback(url):
            raise Misconfigured(f"{name} must begin with https://, unless it is on loopback.")
    return OAuthSettings(issuer, base_url)
