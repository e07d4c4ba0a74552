import logging

import pytest

from foliocast.settings import reloading
from tests.harness.desk import Desk


@pytest.fixture
def desk(rig, monkeypatch, caplog):
    monkeypatch.setattr(reloading, "LOOK_EVERY", 0.02)
    monkeypatch.setattr(reloading, "SETTLE_SECONDS", 0.02)
    monkeypatch.setattr(reloading, "RETRY_EVERY", 0.05)
    caplog.set_level(logging.INFO, reloading.__name__)
    return Desk(rig, "ira", "play")
