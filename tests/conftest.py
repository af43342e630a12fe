import importlib.util
import os
from pathlib import Path

import pytest

from tests.find.tiny_siglip import write_tiny_siglip

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
_FIXTURES = ["tests.models", "tests.people.fixtures", "tests.events.fixtures", "tests.saliency.fixtures"]
# The kernels' GPU tests also run where PyAV is missing.
pytest_plugins = _FIXTURES if importlib.util.find_spec("av") else []


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Folders that use the same models stay in one process, so that few are made twice."""
    for item in items:
        together = item.path.parent.name in ("deploy", "events", "saliency")
        item.add_marker(pytest.mark.xdist_group("models" if together else "rest"))


@pytest.fixture(scope="session", autouse=True)
def _plain_machine(request, tmp_path_factory):
    """Only acceptance tests use the user's cache, and only GPU tests see a GPU."""
    chosen = request.config.getoption("markexpr")
    with pytest.MonkeyPatch.context() as patch:
        if chosen != "acceptance":
            patch.setenv("KINELENS_CACHE", str(tmp_path_factory.mktemp("own-cache")))
        if chosen != "gpu":
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield


@pytest.fixture(scope="session")
def unavailable():
    """Skips a test that lacks something, except in CI, where nothing may be missing."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def shared_data(unavailable):
    if not SHARED_DATA.is_dir():
        unavailable("../shared/data is missing")
    return SHARED_DATA


@pytest.fixture
def cli(capfd):
    """Runs the command in this process, and gives (status, output, messages)."""
    from kinelens.cli import main

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capfd.readouterr()

    return run


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    return write_tiny_siglip(tmp_path_factory.mktemp("weights"))
