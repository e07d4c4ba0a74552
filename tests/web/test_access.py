"""Who `foliocast web` answers, over plain HTTP."""

import base64
import hashlib
import json
import re
import webbrowser

import httpx
import pytest

from foliocast.settings.database_url import sqlite_url
from tests.harness.platform import ACCOUNT
from tests.harness.processes import free_port
from tests.harness.waiting import until
from tests.harness.web_server import serve_web
from web.app import MAX_BODY_BYTES

READS = ["/", "/api/events", "/api/ask/overview", "/api/audit", "/absent"]
CHANGES = ["/api/approve", "/api/reject", "/api/resume", "/api/halt"]


@pytest.fixture(autouse=True)
def with_rules(rig):
    database = sqlite_url(rig.folder / "foliocast.db")
    rig.variables |= {"FOLIOCAST_DATABASE_URL": database, "FOLIOCAST_APPROVE_OVER": 0}


def client(link):
    return httpx.AsyncClient(base_url=link.partition("/?")[0], trust_env=False, verify=False, timeout=30)


def own_origin(http):
    return {"Origin": str(http.base_url).rstrip("/")}


async def controls(http):
    """The first event with the orders that wait, the halts and the audit trail."""
    async with http.stream("GET", "/api/events") as response:
        lines = response.aiter_lines()
        async for line in lines:
            if line == "event: controls":
                state = json.loads((await anext(lines)).removeprefix("data: "))
                if state["accounts"]:
                    return state
    raise AssertionError("The stream has ended.")


async def test_every_route_refuses_a_stranger_and_changes_nothing(rig):
    link = await serve_web(rig)
    async with client(link) as owner, client(link) as stranger, rig.agent() as agent:
        plan = await agent.plan()
        await agent.confirm(plan)
        await owner.get(link)
        before = await controls(owner)
        decision = {name: before["waiting"][0][name] for name in ("account", "trade_id", "asked_at")}
        bodies = dict(zip(CHANGES, [decision, decision, {}, {}], strict=True))
        [(name, secret)] = owner.cookies.items()
        port = owner.base_url.port
        own = own_origin(owner)
        cookie = {"Cookie": f"{name}={secret}"}
        attempts = [
            (401, own),
            (401, own | {"Cookie": f"{name}="}),
            (401, own | {"Cookie": f"{name}={secret[:-1]}"}),
            (401, own | {"Authorization": f"Bearer {secret}"}),
            (421, cookie | {"Host": f"other.example:{port}", "Origin": f"http://other.example:{port}"}),
            (421, cookie | own | {"Host": f"127.0.0.1.other.example:{port}"}),
            (403, cookie | {"Origin": "https://other.example"}),
            (403, cookie | {"Origin": f"http://127.0.0.1:{free_port()}"}),
            (403, cookie | {"Origin": "null"}),
            (403, cookie | {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}),
            (403, cookie | {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}),
        ]
        for status, headers in attempts:
            for path in *READS, *CHANGES:
                method = "POST" if path in CHANGES else "GET"
                response = await stranger.request(method, path, headers=headers, json=bodies.get(path))
                assert response.status_code == status, (path, headers)
                assert ACCOUNT not in response.text
                assert "set-cookie" not in response.headers
                assert "access-control-allow-origin" not in response.headers
        for path, body in bodies.items():
            assert (await owner.post(path, json=body)).status_code == 403, "it names no origin"
            assert (await owner.get(path)).status_code == 405
            assert (await stranger.post(path, params={"key": secret}, json=body, headers=own)).status_code == 401

        assert await controls(owner) == before
        assert (await agent.confirm(plan))["status"] == "awaiting_approval"

        # The same requests work for the page itself.
        for path in "/api/halt", "/api/resume", "/api/approve":
            assert (await owner.post(path, json=bodies[path], headers=own)).status_code == 200
        assert (await agent.confirm(plan))["status"] == "executed"


async def test_the_link_becomes_a_cookie_that_scripts_and_other_sites_cannot_use(rig):
    link = await serve_web(rig, FOLIOCAST_ALLOWED_HOSTS="money.example")
    async with client(link) as http:
        assert (await http.get(link + "x")).status_code == 401
        response = await http.get(link)
        assert (response.status_code, response.headers["location"]) == (303, "/")
        flags = set(response.headers["set-cookie"].lower().split("; ")[1:])
        assert flags == {"httponly", "samesite=strict", "path=/"}

        proxied = await http.get(link, headers={"Host": "money.example", "X-Forwarded-Proto": "https"})
        assert "Secure" in proxied.headers["set-cookie"].split("; ")


async def test_the_policy_lets_only_the_pages_own_script_and_style_run(rig):
    link = await serve_web(rig)
    async with client(link) as http:
        response = await http.get(link, follow_redirects=True)
    policy = dict(directive.split(" ", 1) for directive in response.headers["content-security-policy"].split("; "))
    for tag in "script", "style":
        [source] = re.findall(rf"<{tag}[^>]*>(.*?)</{tag}>", response.text, re.DOTALL)
        digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
        assert policy[f"{tag}-src"] == f"'sha256-{digest}'"
    for directive in "default-src", "frame-ancestors", "base-uri", "form-action":
        assert policy[directive] == "'none'"
    assert policy["connect-src"] == "'self'"
    assert response.headers["cache-control"] == "no-store"
    assert response.headers["x-content-type-options"] == "nosniff"


async def test_the_key_that_is_handed_to_a_browser_works_once(rig, monkeypatch):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    link = await serve_web(rig, opens_browser=True)
    [handed] = await until(lambda: opened)
    async with client(link) as first, client(link) as second:
        assert (await first.get(handed, follow_redirects=True)).status_code == 200
        assert (await second.get(handed, follow_redirects=True)).status_code == 401
        assert (await second.get(link, follow_redirects=True)).status_code == 200


async def test_a_body_that_is_too_long_or_unreadable_is_refused(rig):
    link = await serve_web(rig)
    async with client(link) as http:
        await http.get(link)
        await controls(http)

        async def halt(body):
            return await http.post("/api/halt", content=body, headers=own_origin(http))

        too_long = await halt(b"{}".ljust(MAX_BODY_BYTES + 1))
        assert too_long.status_code == 400
        assert "4,096 bytes" in too_long.json()["error"]["message"]
        for body in b"", b"[]", b"\xff", b'{"level": "some"}', b'{"levle": "all"}', b'{"account": "\xff"}':
            assert (await halt(body)).status_code == 400, body
        assert (await controls(http))["accounts"][0]["halt"] is None

        assert (await halt(b"{}".ljust(MAX_BODY_BYTES))).status_code == 200
        assert (await controls(http))["accounts"][0]["halt"] == "all"
