"""What every connection to a backend has in common: certificates, proxies, headers, and replies from a firewall."""

import contextlib
import gzip
import os
import socket

import pytest
from starlette.responses import Response

from backends.http_response import MAX_REPLY_BYTES
from backends.network import tls_context
from backends.platform import PlatformBackend
from schemas.errors import Failure
from schemas.orders import Order
from tests.harness.adapters import adapter_of, failure_of
from tests.harness.platform import ACCOUNT, TOKEN, reply
from tests.harness.processes import free_port
from tests.harness.proxy import HOST, Proxy

ORDER = Order(symbol="SPY", side="buy", quantity=1)
FIREWALL_PAGE = "\n<!DOCTYPE html><html><body>Access Denied</body></html>"


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    """The names other than loopback's that this process tried to resolve. None of them reaches a name server."""
    names = []
    resolve = socket.getaddrinfo

    def resolve_loopback(host, *arguments, **options):
        name = host.decode() if isinstance(host, bytes) else host
        if name in ("127.0.0.1", "localhost"):
            return resolve(host, *arguments, **options)
        names.append(name)
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    return names


@pytest.fixture
async def proxy(tmp_path, monkeypatch):
    """A proxy that the environment names, and whose authority it trusts."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    async with Proxy(tmp_path).running() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(proxy.authority))
        tls_context.cache_clear()  # a process reads SSL_CERT_FILE once
        yield proxy
        tls_context.cache_clear()


@pytest.fixture
async def remote(pool, platform, proxy):
    """The platform, at an https address that only the proxy can reach."""
    return PlatformBackend(pool, f"https://{HOST}:{await proxy.tls_front(platform.port)}", TOKEN)


@pytest.fixture
def local(pool, platform):
    return PlatformBackend(pool, platform.url, TOKEN)


async def problem_of(call):
    """Why the call failed, or "" if it did not."""
    try:
        await call
    except Failure as failure:
        return str(failure)
    return ""


async def connect_stream(backend):
    async with contextlib.aclosing(backend.updates()) as updates:
        await anext(updates)


@pytest.mark.parametrize("host", ["127.0.0.1", HOST])
async def test_schwab_s_token_calls_trust_and_reach_what_its_api_calls_do(pool, schwab, proxy, clock, host):
    backend = adapter_of(schwab, pool, SCHWAB_API_URL=f"https://{host}:{await proxy.tls_front(schwab.port)}")
    clock.now += 3600
    assert await problem_of(backend.identify()) == ""
    [refresh] = schwab.calls("/oauth/token")
    assert refresh.headers["User-Agent"].startswith("foliocast/")


@pytest.mark.parametrize("host", ["127.0.0.1", HOST])
async def test_an_order_stream_trusts_and_reaches_what_api_calls_do(pool, alpaca, proxy, host):
    backend = adapter_of(alpaca, pool, ALPACA_STREAM_URL=f"wss://{host}:{await proxy.tls_front(alpaca.port)}/stream")
    assert await problem_of(connect_stream(backend)) == ""
    [handshake] = alpaca.calls("/stream")
    assert handshake.headers["User-Agent"].startswith("foliocast/")


def test_with_no_authority_named_the_public_ones_are_trusted(monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    trusted = tls_context.__wrapped__().get_ca_certs()  # past the cache, which other tests share
    assert "ISRG Root X1" in str([authority["subject"] for authority in trusted])


async def test_a_certificate_file_that_is_missing_is_named_and_no_trade_is_in_doubt(remote, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    failure = await failure_of(remote.plan(ORDER, 5))
    assert failure.code == "backend_unavailable"
    assert "SSL_CERT_FILE" in str(failure)


@pytest.mark.parametrize("scheme", ["https", "http"])
async def test_reads_and_trades_go_through_the_proxy_which_alone_resolves_the_host(
    pool, platform, proxy, looked_up, scheme
):
    port = await proxy.tls_front(platform.port) if scheme == "https" else platform.port
    backend = PlatformBackend(pool, f"{scheme}://{HOST}:{port}", TOKEN)
    assert await problem_of(backend.identify()) == ""
    assert await problem_of(backend.plan(ORDER, 5)) == ""
    assert looked_up == []


async def test_the_proxy_gets_its_password_and_never_the_backend_s_token(remote, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("http://", "me:p%40ss@"))
    await problem_of(remote.identify())
    await problem_of(remote.plan(ORDER, 5))
    assert ["Basic bWU6cEBzcw==" in head for head in proxy.heads] == [True, True]
    assert TOKEN not in "".join(proxy.heads)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_loopback_is_never_reached_through_the_proxy(pool, platform, proxy, host):
    assert await PlatformBackend(pool, f"http://{host}:{platform.port}", TOKEN).identify() == ACCOUNT
    assert proxy.heads == []


@pytest.mark.parametrize("no_proxy", [HOST, "other.invalid, .invalid", "*"])
async def test_a_host_in_no_proxy_is_reached_directly(remote, proxy, looked_up, monkeypatch, no_proxy):
    monkeypatch.setenv("NO_PROXY", no_proxy)
    await failure_of(remote.identify())
    assert looked_up == [HOST]
    assert proxy.heads == []


async def refuse(reader, writer):
    writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")


async def hang_up(reader, writer):
    pass


async def say_nothing(reader, writer):
    await reader.read()


@pytest.mark.parametrize("on_connect", [refuse, hang_up, say_nothing])
async def test_a_trade_that_got_no_tunnel_is_known_not_to_have_happened(remote, proxy, monkeypatch, on_connect):
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//me:hunter2@"))
    proxy.on_connect = on_connect
    failure = await failure_of(remote.confirm("t", 1))
    assert failure.code == "backend_unavailable"
    assert "Nothing was sent" in str(failure)
    assert f"the proxy {proxy.url}" in str(failure)
    assert "hunter2" not in str(failure)


async def test_a_trade_that_went_through_the_tunnel_and_got_no_answer_is_unknown(remote, platform):
    with platform.holding():
        assert (await failure_of(remote.confirm("t", 2))).code == "outcome_unknown"


@pytest.mark.parametrize("address", ["socks5://me:hunter2@127.0.0.1:{}", "http://me:hunter2@127.0.0.1:{}x", "http://"])
async def test_a_proxy_that_cannot_be_used_is_named_without_its_password(remote, monkeypatch, address):
    monkeypatch.setenv("HTTPS_PROXY", address.format(free_port()))
    failure = await failure_of(remote.identify())
    assert "HTTPS_PROXY" in str(failure)
    assert "hunter2" not in str(failure)


async def test_reads_and_trades_say_who_asks_and_accept_gzip(local, platform):
    seen = []

    async def note_headers(scope, receive, send):
        seen.append(dict(scope["headers"]))
        await platform.app(scope, receive, send)

    with platform.answering(note_headers):
        await local.identify()
        await local.plan(ORDER, 5)
    assert [headers.get(b"user-agent", b"").partition(b"/")[0] for headers in seen] == [b"foliocast", b"foliocast"]
    assert [headers.get(b"accept-encoding") for headers in seen] == [b"gzip", b"gzip"]


async def test_what_was_escaped_in_a_read_stays_escaped(local, platform):
    seen = []

    async def note_target(scope, receive, send):
        seen.append((scope["raw_path"], scope["query_string"]))
        await Response(status_code=404)(scope, receive, send)

    with platform.answering(note_target):
        await local.quotes(["..;$%3B"])
        await failure_of(local.quotes(["$SPX", "BRK/B"]))
    assert seen == [
        (b"/api/v1/trading/quote/..%3B%24%253B", b""),
        (b"/api/v1/trading/quotes", b"symbols=%24SPX,BRK%2FB"),
    ]


async def test_a_429_is_heeded_though_its_body_is_cut_short(local, platform):
    async def cut_short(scope, receive, send):
        headers = [(b"retry-after", b"60"), (b"content-length", b"100")]
        await send({"type": "http.response.start", "status": 429, "headers": headers})
        await send({"type": "http.response.body", "body": b"{"})

    with platform.answering(cut_short):
        codes = [(await failure_of(local.identify())).code for _ in range(2)]
    assert codes == ["rate_limited", "rate_limited"]
    assert len(platform.requests) == 1


async def test_a_compressed_reply_is_read(local, platform):
    with platform.answering(Response(gzip.compress(b"[]"), headers={"Content-Encoding": "gzip"})):
        assert (await local.history()).trades == []


async def test_the_size_limit_counts_decompressed_bytes(local, platform):
    body = gzip.compress(b" " * (MAX_REPLY_BYTES + 1), compresslevel=1)
    with platform.answering(Response(body, headers={"Content-Encoding": "gzip"})):
        assert "over 32 MiB" in str(await failure_of(local.history()))


@pytest.mark.parametrize(
    ("encoding", "body"),
    [("gzip", b"[]"), ("gzip, gzip", gzip.compress(gzip.compress(b"[]"))), ("br", b"\xff")],
    ids=["not", "twice", "unasked"],
)
async def test_a_reply_that_is_not_compressed_just_once_as_it_says_is_a_bad_reply(local, platform, encoding, body):
    with platform.answering(Response(body, headers={"Content-Encoding": encoding})):
        assert (await failure_of(local.history())).code == "bad_backend_reply"


@pytest.mark.parametrize("status", [401, 403, 407])
async def test_a_firewall_s_page_is_no_refusal_of_the_credentials(local, platform, status):
    with platform.answering(reply(FIREWALL_PAGE, status)):
        failures = [await failure_of(local.identify()), await failure_of(local.plan(ORDER, 5))]
    for failure in failures:
        assert failure.code == "backend_unavailable"
        assert "proxy" in str(failure)
        assert "TRADING_TOKEN" not in str(failure)


async def test_a_firewall_s_page_costs_no_refresh_of_schwab_s_token(pool, schwab):
    with schwab.answering("/accountNumbers", FIREWALL_PAGE, 401):
        failure = await failure_of(adapter_of(schwab, pool).identify())
    assert "log in" not in str(failure).lower()
    assert schwab.calls("/oauth/token") == []


@pytest.mark.parametrize(
    "refusal",
    [
        reply("", 401),
        reply("Forbidden", 403, content_type="text/html"),
        reply("<h1>Unauthorized</h1>", 401, www_authenticate='Bearer error="invalid_token"'),
    ],
)
async def test_the_platform_s_own_refusal_is_still_one(local, platform, refusal):
    with platform.answering(refusal):
        assert (await failure_of(local.identify())).code == "unauthorized"


async def test_a_conflict_on_reading_the_account_is_rejected_as_on_a_trade_and_keeps_its_reason(local, platform):
    with platform.answering(reply({"detail": "The account is being migrated."}, 409)):
        failure = await failure_of(local.identify())
    assert failure.code == "rejected"
    assert "The account is being migrated" in str(failure)


async def test_the_page_with_which_alpaca_refuses_wrong_keys_is_a_refusal_of_them(pool, alpaca):
    backend = adapter_of(alpaca, pool)
    with alpaca.answering("", "<html><title>401 Authorization Required</title><center>nginx</center></html>", 401):
        failures = [await failure_of(backend.identify()), await failure_of(backend.quotes(["SPY"]))]
    assert [failure.code for failure in failures] == ["unauthorized", "unauthorized"]


async def test_accounts_on_one_host_search_the_environment_for_its_proxy_once(pool, platform, monkeypatch):
    searches = []
    monkeypatch.setattr("urllib.request.getproxies_environment", lambda: searches.append(1) or {})
    for _ in range(3):
        await PlatformBackend(pool, platform.url, TOKEN).identify()
    assert searches == [1]
