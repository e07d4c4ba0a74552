import asyncio
import json
import stat

import pytest

from tests.harness.adapters import adapter_of, failure_of, snapshot_of
from tests.harness.schwab import NUMBER


@pytest.fixture
def backend(schwab, pool):
    return adapter_of(schwab, pool)


async def test_processes_that_share_the_file_refresh_once_and_keep_the_rest_of_it(schwab, pool, clock):
    before = json.loads(schwab.token_file.read_text())
    clock.now += 1600
    await asyncio.gather(*(snapshot_of(adapter_of(schwab, pool)) for _ in range(4)))
    after = json.loads(schwab.token_file.read_text())
    assert [request.path for request in schwab.requests if request.method != "GET"] == ["/v1/oauth/token"]
    assert after == before | {
        "token": before["token"] | {"access_token": schwab.access, "expires_at": clock.now + 1800}
    }
    assert stat.S_IMODE(schwab.token_file.stat().st_mode) == 0o600


async def test_a_401_is_followed_by_one_refresh_and_one_retry(schwab, backend):
    schwab.access = "revoked early"
    assert await backend.identify() == NUMBER
    with schwab.answering("/accountNumbers", {}, 401):
        assert (await failure_of(backend.identify())).code == "unauthorized"
    assert len(schwab.calls("/oauth")) == 2
    assert len(schwab.calls("/accountNumbers")) == 4


@pytest.mark.parametrize(
    ("body", "status"),
    [("<html>Access Denied</html>", 403), ("<html>Access Denied</html>", 200), ("{}", 200), ("[]", 503)],
)
async def test_s6_a_token_service_that_fails_is_retried_with_backoff_and_the_file_is_untouched(
    schwab, backend, clock, body, status
):
    before = schwab.token_file.read_bytes()
    clock.now += 1801
    with schwab.answering("/oauth/token", body, status):
        for _ in range(8):
            assert (await failure_of(snapshot_of(backend))).code == "backend_unavailable"
            clock.now += 1
    assert len(schwab.requests) == 4
    assert schwab.token_file.read_bytes() == before
    clock.now += 30
    assert await backend.identify() == NUMBER


async def test_a_token_that_still_works_is_used_while_its_refresh_fails(schwab, backend, clock):
    clock.now += 1600
    with schwab.answering("/oauth/token", "", 503):
        assert await backend.identify() == NUMBER


@pytest.mark.parametrize("cause", ["invalid_grant", "refresh_token_authentication_error"])
async def test_s7_a_dead_login_says_to_log_in_and_a_new_file_revives_it(schwab, backend, clock, caplog, cause):
    body = {"error": "unsupported_token_type", "error_description": f'400 Bad Request: {{"error":"{cause}"}} DIGEST'}
    with schwab.answering("/oauth/token", body, 400):
        for _ in range(3):
            clock.now += 7 * 86_400
            failure = await failure_of(snapshot_of(backend))
            assert failure.code == "unauthorized"
            assert "foliocast login schwab" in str(failure)
    assert len(schwab.requests) == 1
    assert "DIGEST" not in f"{failure} {caplog.text}"
    schwab.log_in()
    assert (await snapshot_of(backend))["account"]["balance"] == 10_000


async def test_half_a_file_is_outlasted_and_a_missing_one_is_explained(schwab, backend, pool):
    await backend.identify()
    whole = schwab.token_file.read_text()
    schwab.token_file.write_text(whole[:40])
    assert await backend.identify() == NUMBER
    assert "not a whole token file" in str(await failure_of(adapter_of(schwab, pool).identify()))
    schwab.token_file.write_text("\ufeff" + whole)
    assert await adapter_of(schwab, pool).identify() == NUMBER
    schwab.token_file.unlink()
    assert "SCHWAB_TOKEN_FILE" in str(await failure_of(backend.identify()))
