import contextlib

import pytest

from foliocast_client import Client
from foliocast_client.testing import Sandbox


@pytest.fixture
async def client(server):
    async with Client(server.url) as client:
        yield client


@pytest.fixture
async def watch(client):
    """`client.watch`, or without an account `client.watch_all`, closed after the test."""
    async with contextlib.AsyncExitStack() as stack:

        def start(account_id=None, **options):
            updates = client.watch(account_id, **options) if account_id else client.watch_all(**options)
            stack.push_async_callback(updates.aclose)
            return updates

        yield start


@pytest.fixture(scope="module")  # an idle one would take CPU from every later test
def sandbox():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def account(sandbox):
    return sandbox.new_account()
