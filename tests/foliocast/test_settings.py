import math

import pytest

from foliocast.settings import read_settings
from schemas.errors import Misconfigured
from tests.harness.processes import run

BAD = {
    "CACHE_TTL_PORTFOLIO": ["ten", "-1", "nan", "inf", "1,5"],
    "FOLIOCAST_KEEP_WARM": ["-inf"],
    "FOLIOCAST_TIMEOUT": ["0"],
    "FOLIOCAST_RATE_LIMIT": ["5", "-1", "many", "nan"],
    "FOLIOCAST_MAX_POSITIONS": ["1.5"],
    "FOLIOCAST_READ_ONLY": ["maybe"],
    "SCHWAB_STREAM": ["2"],
    "FOLIOCAST_REPLICAS": ["0", "6"],
    "FOLIOCAST_NAMESPACE": ["a.b", "*"],
    "FOLIOCAST_BACKEND": ["robinhood"],
    "FOLIOCAST_PRICES": ["real"],
    "FOLIOCAST_HOME": [__file__, f"{__file__}/below"],
    "FOLIOCAST_NATS_SERVER": ["/no/such/program", __file__],
    "FOLIOCAST_CONFIG": ["/no/such/file"],
    "TRADING_API_URL": ["127.0.0.1:8700", "ftp://a", "http://a:port", "http://me:hunter2@a", "http://[a"],
    "TRADING_TOKEN": ["hunter2\nX-Other: 1", "hunter2é"],
    "NATS_URL": ["http://a", "nats://me:hunter2@a:99999", ","],
    "NATS_CA": [__file__],
    "NATS_CERT": [__file__],
    "NATS_KEY": [__file__],
}


@pytest.mark.parametrize(("name", "value"), [(name, value) for name, values in BAD.items() for value in values])
def test_a_bad_value_is_refused_by_name_without_repeating_a_secret(name, value):
    with pytest.raises(Misconfigured, match=name) as refusal:
        read_settings({name: value})
    assert "hunter2" not in str(refusal.value)


def test_an_empty_value_counts_as_unset():
    empty = read_settings(dict.fromkeys(BAD, " "))
    unset = read_settings({})
    assert empty.service == unset.service
    assert empty.accounts == unset.accounts
    assert empty.home == unset.home


def test_values_as_people_type_them():
    settings = read_settings(
        {
            "CACHE_TTL_PORTFOLIO": " 0.5",
            "FOLIOCAST_KEEP_WARM": "Inf",
            "FOLIOCAST_READ_ONLY": "True",
            "NATS_URL": "a:1, tls://b",
        }
    )
    assert settings.service.ttl == 0.5
    assert settings.keep_warm == math.inf
    assert settings.service.read_only is True
    assert settings.nats_urls == ("nats://a:1", "tls://b")


def test_only_the_embedded_backend_has_no_rate_limit():
    assert read_settings({}).accounts[0].rate_limit == 0
    assert read_settings({"TRADING_API_URL": "http://a"}).accounts[0].rate_limit == 120


@pytest.mark.parametrize(
    ("arguments", "variables", "named"),
    [
        (["gateway"], {"CACHE_TTL_PORTFOLIO": "soon"}, "CACHE_TTL_PORTFOLIO"),
        (["worker"], {"NATS_URL": "nats://127.0.0.1:1"}, "TRADING_API_URL"),
        (["status"], {"TRADING_API_URL": "http://127.0.0.1:1"}, "TRADING_TOKEN"),
        (["up"], {"FOLIOCAST_REPLICAS": "3"}, "FOLIOCAST_REPLICAS"),
        (["paper", "--listen", "8700"], {}, "--listen"),
        (["status", "--yaml"], {}, "--yaml"),
    ],
)
async def test_a_command_stops_with_status_2_and_changes_nothing(newcomer, tmp_path, arguments, variables, named):
    result = await run(*arguments, environ=newcomer | variables)
    assert result.returncode == 2
    assert result.stdout == ""
    assert named in result.stderr
    assert "Traceback" not in result.stderr
    assert list(tmp_path.iterdir()) == []
