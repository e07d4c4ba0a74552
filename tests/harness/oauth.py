"""A real OAuth provider on loopback, its keys, and the official MCP client with a user who signs in there."""

import contextlib
import json
import re
import shutil
import time
from pathlib import Path

import httpx
import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from tests.harness.agent import Agent
from tests.harness.browser_programs import NO_PACKAGES, NODE_MODULES
from tests.harness.processes import Process, free_port, listening
from tests.harness.waiting import until

READ = "portfolio:read"
TRADE = "portfolio:trade"


class SigningKey:
    def __init__(self, key_id):
        self.key_id = key_id
        self.private = rsa.generate_private_key(65537, 2048)

    def jwk(self, *, private=False):
        key = self.private if private else self.private.public_key()
        fields = jwt.algorithms.RSAAlgorithm.to_jwk(key, as_dict=True)
        del fields["key_ops"]
        return fields | {"kid": self.key_id}

    def sign(self, claims):
        return jwt.encode(claims, self.private, "RS256", {"kid": self.key_id, "typ": "at+jwt"})


class Provider(Process):
    """npm's oidc-provider. It issues tokens for `resource` alone."""

    def __init__(self, folder, resource):
        if not shutil.which("node") or not (NODE_MODULES / "oidc-provider").is_dir():
            pytest.skip(NO_PACKAGES)
        self.port = free_port()
        self.issuer = f"http://127.0.0.1:{self.port}"
        self.resource = resource
        self.key = SigningKey("first")
        self._keys_file = folder / "provider-keys.json"
        script = Path(__file__).with_name("oauth_provider.mjs")
        super().__init__(["node", script, self.issuer, resource, self._keys_file], folder / "provider.log")

    async def up(self, *keys):
        """Start it, or start it anew with other keys."""
        self.kill()
        keys = keys or [self.key]
        self.key = keys[0]
        self._keys_file.write_text(json.dumps({"keys": [key.jwk(private=True) for key in keys]}))
        self.start()
        await until(lambda: listening(self.port) or self.popen.poll() is not None)
        assert self.popen.poll() is None, self.log

    @property
    def key_requests(self):
        return self.log.count("GET /jwks")

    def claims(self, **changes):
        """Those of a good token of alice. None leaves one out."""
        good = {"iss": self.issuer, "aud": self.resource, "sub": "alice", "exp": int(time.time()) + 600}
        claims = good | {"scope": f"{READ} {TRADE}"} | changes
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, **changes):
        """Signed with the provider's key, so that it can be wrong in ways in which the provider never is."""
        return self.key.sign(self.claims(**changes))


class User:
    """Fills in the provider's forms, and is the client's storage. With `scope`, its first consent is to no more."""

    def __init__(self, name, scope=None):
        self.name = name
        self.sign_ins = 0
        self.tokens = None
        self._first_scope = scope
        self._client_info = None
        self._redirect_uri = f"http://127.0.0.1:{free_port()}/callback"
        self._result = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self._client_info

    async def set_client_info(self, client_info):
        self._client_info = client_info

    @contextlib.asynccontextmanager
    async def agent(self, url):
        """The client knows nothing but the gateway's URL."""
        metadata = OAuthClientMetadata(redirect_uris=[self._redirect_uri], token_endpoint_auth_method="none")
        auth = OAuthClientProvider(url, metadata, self, self._sign_in, self._outcome)
        async with (
            httpx2.AsyncClient(auth=auth, timeout=90, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            yield Agent(client)

    async def _sign_in(self, url):
        if self._first_scope and self.sign_ins == 0:
            url = httpx.URL(url).copy_set_param("scope", self._first_scope)
        async with httpx.AsyncClient(trust_env=False) as browser:
            while not str(url).startswith(self._redirect_uri):
                page = await browser.get(url)
                if not page.is_redirect:
                    prompt = re.search(r'name="prompt" value="(\w+)"', page.text)
                    assert prompt, page.text
                    page = await browser.post(url, data={"prompt": prompt[1], "login": self.name, "password": "any"})
                url = page.url.join(page.headers["location"])
        assert "code" in url.params, url
        self._result = AuthorizationCodeResult(**url.params)
        self.sign_ins += 1

    async def _outcome(self):
        return self._result
