"""100,000 calls leak nothing. The bundles are tiny, so that a small leak shows."""

import pytest

from tests.service import soak
from tests.service.conftest import bundles, short_clip  # noqa: F401 (fixtures)
from tests.service.released import BACKENDS

pytestmark = pytest.mark.acceptance


def test_100_000_calls_of_each_operator():
    print(grown := soak.growth(soak.operators, 100_000))
    soak.assert_flat(grown)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("job", "calls", "name"),
    [
        (soak.features, 100_000, "locate"),
        (soak.images, 100_000, "people"),
        (soak.images, 10_000, "merged"),
        (soak.videos, 500, "merged"),
        (soak.loads, 50, "merged"),
    ],
)
def test_a_model_at_length(request, backend, job, calls, name):
    bundle, video = request.getfixturevalue("bundles")[name], request.getfixturevalue("short_clip")
    print(job.__name__, backend, grown := soak.growth(job, calls, bundle, backend, video))
    soak.assert_flat(grown)
