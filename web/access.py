"""Who may use the page: whoever has opened its link, from the page itself."""

import secrets
from collections.abc import Iterable

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


class Access:
    """Its secrets last as long as the process."""

    def __init__(self, port: int, hosts: Iterable[str]) -> None:
        """`hosts` may be named besides loopback. One without a port allows every port."""
        self.key = secrets.token_urlsafe(32)
        """For the link."""
        self._single_use_keys: set[str] = set()
        self._hosts = {host.lower() for host in (*LOOPBACK, *hosts)}
        # A browser keeps one set of cookies for all the ports of a host.
        self._cookie = f"foliocast_{port}"

    def single_use_key(self) -> str:
        """For a link that is handed to a browser as an argument, where other users of the machine can read it."""
        key = secrets.token_urlsafe(32)
        self._single_use_keys.add(key)
        return key

    def check(self, request: Request) -> Response | None:
        """What answers the request in the page's place. None if it may go on."""
        host = request.headers.get("host", "").lower()
        if host not in self._hosts and host.rpartition(":")[0] not in self._hosts:
            return PlainTextResponse("This Host is not in FOLIOCAST_ALLOWED_HOSTS.", 421)
        if _is_from_elsewhere(request, host):
            return PlainTextResponse("Only the page itself may ask this.", 403)
        key = request.query_params.get("key")
        if key is not None and request.method == "GET" and self._accepts_key(key):
            return self._signed_in(request)
        if not _equal(request.cookies.get(self._cookie, ""), self.key):
            return PlainTextResponse("Open the link that `foliocast web` printed. Each run prints a new one.", 401)
        return None

    def _accepts_key(self, key: str) -> bool:
        """A single-use key is used up by this."""
        used = {each for each in self._single_use_keys if _equal(key, each)}
        self._single_use_keys -= used
        return bool(used) or _equal(key, self.key)

    def _signed_in(self, request: Request) -> Response:
        """The redirect takes the secret out of the address bar."""
        response = RedirectResponse("/", 303)
        is_behind_tls = request.headers.get("x-forwarded-proto") == "https"
        response.set_cookie(self._cookie, self.key, httponly=True, samesite="strict", secure=is_behind_tls)
        return response


def _is_from_elsewhere(request: Request, host: str) -> bool:
    """SameSite is not enough, since a page on another port of this host is of the same site."""
    origin = request.headers.get("origin")
    if origin is not None:
        return origin.lower() not in (f"http://{host}", f"https://{host}")
    if request.method != "GET":
        return True  # a browser names the origin of every POST
    is_the_page = request.scope["path"] == "/" and request.headers.get("sec-fetch-dest", "document") == "document"
    return not is_the_page and request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none")


def _equal(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
