"""What every connection to a backend has in common: whom it trusts, which proxy it takes, and what it calls itself.

API calls, trades, token calls and order streams use three libraries, whose own defaults differ on each of these.
"""

import base64
import ipaddress
import os
import ssl
import urllib.request
from functools import cache
from importlib.metadata import version

import certifi
from yarl import URL

from schemas.errors import Failure

USER_AGENT = f"foliocast/{version('foliocast')}"


@cache
def tls_context() -> ssl.SSLContext:
    """Trusts the authorities in SSL_CERT_FILE or SSL_CERT_DIR, and without those, certifi's."""
    try:
        if os.environ.get("SSL_CERT_FILE"):
            return ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])
        if os.environ.get("SSL_CERT_DIR"):
            return ssl.create_default_context(capath=os.environ["SSL_CERT_DIR"])
        return ssl.create_default_context(cafile=certifi.where())
    except OSError as error:
        message = f"SSL_CERT_FILE must be a PEM file of certificates ({error.strerror})."
        raise Failure("backend_unavailable", message) from None


def proxy_for(address: str) -> str | None:
    """The URL of the proxy that the environment names for this http, https, ws or wss address, or None for none.

    The URL may hold a password. Raises `Failure` for a proxy that cannot be used, rather than going around it.
    """
    try:
        url = URL(address)
    except ValueError:
        raise Failure("backend_unavailable", "The address has a host or a port that is not valid.") from None
    scheme = "https" if url.scheme in ("https", "wss") else "http"
    # Only the environment counts. `getproxies` would also read a Mac's network settings, which nobody set for us.
    proxy = urllib.request.getproxies_environment().get(scheme)
    if not proxy or _is_loopback(url.host or "") or urllib.request.proxy_bypass(url.with_user(None).raw_authority):
        return None
    if "://" not in proxy:
        proxy = f"http://{proxy}"
    if not _is_http_url(proxy):
        raise Failure(
            "backend_unavailable",
            f"{scheme.upper()}_PROXY must be a URL like http://proxy.example.com:3128. "
            f"To reach {url.host} without a proxy, add it to NO_PROXY.",
        )
    return proxy


def proxy_tls_context(proxy: str | None) -> ssl.SSLContext | None:
    """The context for the connection to the proxy itself. The libraries refuse one unless its URL is https."""
    if proxy and URL(proxy).scheme == "https":
        return tls_context()
    return None


def proxy_headers(proxy: str | None) -> dict[str, str]:
    """The header that logs in to the proxy, if its URL has a user or a password."""
    url = URL(proxy or "")
    if not url.user and not url.password:
        return {}
    login = base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
    return {"Proxy-Authorization": f"Basic {login}"}


def through(proxy: str | None) -> str:
    """The words that name a proxy in an error, without its password. They are empty if there is none."""
    if proxy is None:
        return ""
    return f" through the proxy {URL(proxy).with_user(None)}"


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    # A server that listens on 0.0.0.0 is often addressed that way too, which also means this machine.
    return address.is_loopback or address.is_unspecified


def _is_http_url(text: str) -> bool:
    try:
        url = URL(text)
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.host)
