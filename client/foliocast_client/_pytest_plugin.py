"""The pytest plugin. pytest loads it in every run, so it has no hooks, and imports nothing more until it is used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from foliocast_client.testing import Sandbox, SandboxAccount


@pytest.fixture(scope="session")
def foliocast_sandbox() -> Iterator["Sandbox"]:
    """This pytest process's `foliocast sandbox`. Its `new_account()` gives a test further accounts."""
    from foliocast_client.testing import Sandbox

    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def foliocast_account(foliocast_sandbox: "Sandbox") -> "SandboxAccount":
    """A fresh paper account whose prices and clock the test sets. Services and agents attach with its `env`."""
    return foliocast_sandbox.new_account()
