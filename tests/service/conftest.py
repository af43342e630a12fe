import pytest

from tests.find.scenes import film
from tests.service.released import write_bundles


@pytest.fixture(scope="session")
def bundles(tmp_path_factory):
    return write_bundles(tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def short_clip(tmp_path_factory):
    return film(tmp_path_factory.mktemp("short") / "short.mp4", 2, [(0.4, 1.4, "red")], rate=5)
