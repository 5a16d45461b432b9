import asyncio
import inspect
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from tests.support.clock import SettableClock
from tests.support.postgresql import running_server
from tests.support.seeding import seed_everything

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # Several silos share this process.


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run each async test in a loop of its own, and turn a hang into a failure."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    asyncio.run(asyncio.wait_for(test(**arguments), timeout=180))
    return True


@pytest.fixture(autouse=True)
def seeded(request, monkeypatch):
    """`RESCIND_TEST_SEED` gives other draws. The tests of the randomness itself get none."""
    if request.path.parent.name not in ("crypto", "secagg"):
        seed_everything(monkeypatch, os.environ.get("RESCIND_TEST_SEED", "0"))


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr("rescind_core.clock.source", settable := SettableClock())
    return settable


@pytest.fixture
def heart_data():
    if "RESCIND_DATA" not in os.environ:
        pytest.skip("RESCIND_DATA is unset")
    return Path(os.environ["RESCIND_DATA"]).absolute() / "heart_disease"


@pytest.fixture(scope="session")
def postgresql():
    with running_server() as url:
        yield url
