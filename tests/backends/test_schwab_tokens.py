import asyncio
import contextlib
import json
import stat

import pytest

from backends.schwab.login import check_expiry
from schemas.errors import Failure
from tests.harness.adapters import adapter_of, failure_of, login_of, snapshot_of
from tests.harness.schwab import NUMBER
from tests.harness.waiting import until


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


async def test_a_clock_that_steps_back_does_not_prolong_the_pause_after_a_failed_refresh(schwab, backend, clock):
    clock.now += 3000
    with schwab.answering("/oauth/token", "", 503):
        await failure_of(backend.identify())
    clock.now -= 600

    async def recovered():
        with contextlib.suppress(Failure):
            return await backend.identify()

    await until(recovered, timeout=5)


async def test_an_app_without_market_data_does_not_refresh_its_token_on_each_rebuild(schwab, backend):
    schwab.products = {"trader"}
    schwab.hold_option()
    for _ in range(4):
        await snapshot_of(backend)
    assert len(schwab.calls("/oauth")) == 1


async def test_the_warning_of_missing_greeks_names_the_product_that_the_app_lacks(schwab, backend):
    schwab.products = {"trader"}
    schwab.hold_option()
    [warning] = (await snapshot_of(backend))["summary"]["warnings"]
    assert "Market Data" in warning["message"]


@pytest.mark.parametrize(("kept", "lacking"), [("trader", "Market Data"), ("marketdata", "Accounts and Trading")])
async def test_a_product_that_the_app_lacks_is_blamed_and_not_the_login(schwab, backend, kept, lacking):
    schwab.products = {kept}
    for _ in range(2):
        message = str(await failure_of(backend.quotes(["SPY"]) if kept == "trader" else backend.identify()))
        assert lacking in message
        assert "Log in" not in message


async def test_once_the_product_is_added_a_refused_token_is_refreshed_again(schwab, backend):
    schwab.products = {"trader"}
    await failure_of(backend.quotes(["SPY"]))
    schwab.products.add("marketdata")
    await backend.quotes(["SPY"])
    schwab.access = "revoked early"
    assert list(await backend.quotes(["SPY"])) == ["SPY"]


@pytest.mark.parametrize(("encoding", "text", "cause"), [("utf-16", "{}", "not UTF-8"), ("utf-8", "", "is empty")])
async def test_a_token_file_that_cannot_be_read_is_explained(schwab, backend, encoding, text, cause):
    schwab.token_file.write_text(text, encoding=encoding)
    assert cause in str(await failure_of(backend.identify()))


async def test_doctor_warns_of_a_login_time_that_is_no_time(schwab, clock):
    document = json.loads(schwab.token_file.read_text())
    schwab.token_file.write_text(json.dumps(document | {"creation_timestamp": clock.now * 1000}))
    [finding] = check_expiry([login_of(schwab)], clock)
    assert "`creation_timestamp`" in finding.message


async def test_a_page_from_a_firewall_is_no_reason_to_refresh(schwab, backend):
    with schwab.answering("/accountNumbers", "<html>Access Denied</html>", 401):
        await failure_of(backend.identify())
    assert schwab.calls("/oauth") == []
