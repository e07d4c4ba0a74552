import pytest

from tests.harness.histories import BlockingDatabase, HandMovedAccount


@pytest.fixture
def opened(database_url):
    yield (database := BlockingDatabase(database_url))
    database.close()


@pytest.fixture
def account(opened):
    """It has 5,000 in cash and 50 SPY at 100, which its first record shows."""
    account = HandMovedAccount(opened)
    account.trade("buy", 50, price=100)
    account.wait(minutes=1)
    account.record()
    account.wait(minutes=1)
    return account
