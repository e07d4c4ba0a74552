"""The HTTP gateway as an OAuth resource server: it checks a provider's tokens, and issues none."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import jwt

from mcp_gateway.grants import Grant
from mcp_gateway.issuer_keys import IssuerKeys
from portfolio.deadline import Deadline
from portfolio.groups.service import AccountOrGroup
from schemas.errors import Failure, printable
from schemas.times import CLOCK_SKEW

READ = "portfolio:read"
TRADE = "portfolio:trade"
METADATA_PATH = "/.well-known/oauth-protected-resource"
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
"""Only those with a public key. With a shared secret, whoever knows the provider's public key could sign."""

_JWT = re.compile(r"e[wy][\w=-]+(\.[\w=-]*){2,4}", re.ASCII)
"""Three parts, or five if encrypted. In base64, a JSON object begins with "ey", or "ew" if a line break follows."""
_REASONS: dict[type[jwt.PyJWTError], str] = {
    jwt.ExpiredSignatureError: "It has expired.",
    jwt.ImmatureSignatureError: "It is not valid yet.",
    jwt.InvalidAudienceError: "It is for another audience.",
    jwt.InvalidIssuerError: "It is from another issuer.",
    jwt.MissingRequiredClaimError: "It lacks one of `iss`, `aud`, `sub` and `exp`.",
}


class Forbidden(Failure):
    """The token is valid, and does not reach this. `lacks_scope` says that one with more scopes would."""

    def __init__(self, message: str, *, lacks_scope: bool) -> None:
        super().__init__("unauthorized", message)
        self.lacks_scope = lacks_scope


def missing_scope(scope: str) -> Forbidden:
    return Forbidden(f"The token lacks the scope {scope}.", lacks_scope=True)


class OAuthTokens:
    """`base_url` is where clients reach the gateway, without its `/mcp`."""

    def __init__(self, keys: IssuerKeys, base_url: str) -> None:
        self.keys = keys
        self._base_url = base_url
        self._resource = f"{base_url}/mcp"

    def looks_like_jwt(self, token: str) -> bool:
        """By its shape alone. No token of this shape is ever tried on a backend."""
        return _JWT.fullmatch(token) is not None

    def metadata(self) -> dict[str, object]:
        """As RFC 9728 has it."""
        return {
            "resource": self._resource,
            "authorization_servers": [self.keys.issuer],
            "scopes_supported": [READ, TRADE],
            "bearer_methods_supported": ["header"],
            "resource_name": "foliocast",
        }

    def challenge(self, error: str | None) -> str:
        """For WWW-Authenticate."""
        path = urlsplit(self._resource).path
        metadata_url = f"{self._resource.removesuffix(path)}{METADATA_PATH}{path}"
        fields = {"error": error, "resource_metadata": metadata_url, "scope": f"{READ} {TRADE}"}
        return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)

    async def grant(self, token: str, by_subject: Mapping[str, AccountOrGroup], deadline: Deadline) -> Grant:
        """Raises `unauthorized`, `Forbidden`, or `backend_unavailable` while the provider's keys cannot be had."""
        claims = await self._claims(token, deadline)
        subject = claims["sub"]
        if subject not in by_subject:
            message = f"No account here has {printable(subject, 255)} among its `subjects`. Tell the operator."
            raise Forbidden(message, lacks_scope=False)
        scopes = _scopes_of(claims)
        if READ not in scopes:
            raise missing_scope(READ)
        return Grant(by_subject[subject], may_write=TRADE in scopes, subject=subject, expires_at=float(claims["exp"]))

    async def _claims(self, token: str, deadline: Deadline) -> dict[str, Any]:
        try:
            header = jwt.get_unverified_header(token)
        except (jwt.PyJWTError, RecursionError):
            raise _invalid("It is no signed JWT.") from None
        algorithm = header.get("alg")
        if algorithm not in ALGORITHMS:
            raise _invalid("It is not signed with a public key's algorithm.")
        for key in await self.keys.find(header.get("kid"), algorithm, deadline):
            try:
                return self._decoded(token, key)
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
                continue  # a token that names no key may be of the next
            except jwt.PyJWTError as error:
                raise _invalid(_REASONS.get(type(error), "Its claims cannot be read.")) from None
        raise _invalid("No key of the provider has signed it.")

    def _decoded(self, token: str, key: jwt.PyJWK) -> dict[str, Any]:
        return jwt.decode(
            token,
            key,
            algorithms=[key.algorithm_name],
            issuer=self.keys.issuer,
            audience=[self._resource, self._base_url],  # the specification lets either name the server
            leeway=CLOCK_SKEW,
            options={"require": ["iss", "aud", "sub", "exp"], "verify_iat": False},
        )


def _scopes_of(claims: Mapping[str, Any]) -> list[object]:
    """Most providers give `scope` as text. Some give `scp`, and some a list."""
    given = claims.get("scope", claims.get("scp"))
    if isinstance(given, str):
        return list(given.split())
    return given if isinstance(given, list) else []


def _invalid(reason: str) -> Failure:
    return Failure("unauthorized", f"The OAuth token is refused. {reason}")
