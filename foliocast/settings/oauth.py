"""FOLIOCAST_OAUTH_ISSUER and FOLIOCAST_PUBLIC_URL."""

from typing import NamedTuple

from runtime.variables import Variables, is_private_on_the_way
from schemas.errors import Misconfigured

ISSUER = "FOLIOCAST_OAUTH_ISSUER"
PUBLIC_URL = "FOLIOCAST_PUBLIC_URL"


class OAuthSettings(NamedTuple):
    """Neither has a final slash."""

    issuer: str
    base_url: str
    """Where clients reach the gateway, without its `/mcp`."""


def read_public_url(variables: Variables) -> str | None:
    url = variables.url(PUBLIC_URL)
    return url and url.removesuffix("/mcp")


def read_oauth(variables: Variables) -> OAuthSettings | None:
    issuer = variables.url(ISSUER)
    base_url = read_public_url(variables)
    if issuer is None:
        return None
    if base_url is None:
        raise Misconfigured(f"{ISSUER} is set, so {PUBLIC_URL} must be too: the gateway's URL as its clients know it.")
    for name, url in (ISSUER, issuer), (PUBLIC_URL, base_url):
        if not is_private_on_the_way(url):
            raise Misconfigured(f"{name} must begin with https://, unless it is on loopback.")
    return OAuthSettings(issuer, base_url)
