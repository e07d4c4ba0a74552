import pytest

from tests.harness.alpaca import AlpacaStandIn
from tests.harness.schwab import SchwabStandIn


@pytest.fixture
async def alpaca(tmp_path, clock):
    async with AlpacaStandIn(tmp_path, clock).running() as stand_in:
        yield stand_in


@pytest.fixture
async def schwab(tmp_path, clock):
    async with SchwabStandIn(tmp_path, clock).running() as stand_in:
        yield stand_in
