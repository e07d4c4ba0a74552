import pytest

from backends.platform import PlatformBackend
from portfolio.options import ServiceOptions
from portfolio.service import AccountService, SharedResources
from schemas.errors import Failure
from schemas.orders import Order
from tests.harness.platform import TOKEN


async def test_a_service_that_was_handed_no_means_of_trading_sends_no_trade(store, platform, pool, clock):
    backend_that_could_trade = PlatformBackend(pool, platform.url, TOKEN)
    service = AccountService(backend_that_could_trade, SharedResources(store, ServiceOptions(), clock))
    assert service.read_only
    for trade, request in (
        (service.plan, Order(symbol="SPY", side="buy", quantity=1)),
        (service.confirm, "t1"),
        (service.cancel, "t1"),
    ):
        with pytest.raises(Failure, match="read-only"):
            await trade(request, service.new_deadline())
    assert platform.requests == []
