import httpx
import pytest

from backends.platform import PREFIX, PlatformBackend
from tests.harness.platform import TOKEN, Platform
from tests.harness.venues import PaperVenue
from tests.harness.waiting import Clock


@pytest.fixture
def source():
    """Simulated prices, unless a module says otherwise."""


@pytest.fixture
def monotonic():
    return Clock(0)


@pytest.fixture
async def paper(tmp_path, pool, clock, monotonic, source):
    """A paper backend. `client` is foliocast's own client of it, and `http` a plain one."""
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with (
        Platform(tmp_path, clock, source, monotonic=monotonic).running() as paper,
        httpx.AsyncClient(base_url=paper.url + PREFIX, headers=headers, trust_env=False) as paper.http,
    ):
        paper.client = PlatformBackend(pool, paper.url, TOKEN, clock=clock)
        yield paper
    paper.db.close()


@pytest.fixture
async def venue(tmp_path, pool, clock):
    """A paper backend on prices that the test sets. Its account is yet to be opened."""
    async with PaperVenue(tmp_path, pool, clock).running() as venue:
        yield venue
