"""Short soaks. tests/acceptance/test_soak.py has the long ones."""

import pytest

from tests.service import soak
from tests.service.released import BACKENDS


def test_operators_leak_nothing():
    soak.assert_flat(soak.growth(soak.operators, 10_000))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("job", "calls", "name"),
    [
        (soak.features, 500, "locate"),
        (soak.images, 200, "merged"),
        (soak.videos, 20, "merged"),
        (soak.loads, 5, "merged"),
    ],
)
def test_models_leak_nothing(bundles, short_clip, backend, job, calls, name):
    soak.assert_flat(soak.growth(job, calls, bundles[name], backend, short_clip))
