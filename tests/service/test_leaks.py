"""Short soaks. tests/acceptance/test_soak.py has the long ones."""

import gc
import weakref

import pytest

import kinelens
from kinelens.backends.onnxruntime import OnnxRuntimeBackend
from tests.locate.synthetic import timeline
from tests.service import soak
from tests.service.released import BACKENDS, BUNDLES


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


@pytest.mark.parametrize("name", [*BUNDLES, "merged"])
def test_a_dropped_model_releases_its_graphs_at_once(bundles, short_clip, monkeypatch, request, name):
    graphs, load = weakref.WeakSet(), OnnxRuntimeBackend.load
    monkeypatch.setattr(OnnxRuntimeBackend, "load", lambda *given: graphs.add(graph := load(*given)) or graph)
    gc.disable()
    request.addfinalizer(gc.enable)
    model = kinelens.load(bundles[name], backend="onnxruntime", precision="fp32", threads=2)
    model(timeline(0)[0] if name == "locate" else short_clip)
    assert graphs
    del model
    assert not graphs
