import pytest

from foliocast.settings.database_url import sqlite_url
from tests.harness.gated import KINDS, gated_account


@pytest.fixture(params=KINDS)
def kind(request):
    """Parametrize a test with `kind` to run it on fewer."""
    return request.param


@pytest.fixture
async def unopened(kind, rig, tmp_path):
    return await gated_account(kind, rig, sqlite_url(tmp_path / "foliocast.db"))


@pytest.fixture
def account(unopened):
    """It holds 100 KO."""
    unopened.open({"KO": 100})
    return unopened
