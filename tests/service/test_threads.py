"""One model, called from eight threads at once."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import pytest
from PIL import Image

import kinelens
from kinelens.api import open_model
from kinelens.backends import Request
from tests.find.scenes import film
from tests.locate.synthetic import timeline
from tests.service.released import BACKENDS, BUNDLES, everything_in, noise

THREADS = 8


@pytest.fixture(autouse=True)
def _eager_switching():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.fixture(scope="module")
def own_inputs(tmp_path_factory):
    """A video and a photo for each thread, unlike any other's."""
    folder, inputs = tmp_path_factory.mktemp("own"), []
    for number in range(THREADS):
        events = [(0.2 * number, 2, ("red", "blue")[number % 2])]
        Image.fromarray(noise(number, 50 + number)).save(photo := folder / f"{number}.jpg")
        inputs.append((film(folder / f"{number}.mp4", 3, events, rate=5, side=40 + 5 * number), photo))
    return inputs


def at_once(work):
    start = threading.Barrier(THREADS)

    def released(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(released, range(THREADS)))


def calls_of(name, model, inputs, number):
    video, photo = inputs[number]
    if name == "locate":
        return [everything_in(model(timeline(number, seconds)[0])) for seconds in (20 + number, 300)]
    if name == "find":
        return [everything_in(model(video, fps=rate, min_score=0)) for rate in (2, 5)]
    boxes = {"boxes": [[number, 5, 40, 50]] * (1 + number)} if name in ("people", "merged") else {}
    calls = [
        lambda: [model(photo)],
        lambda: [model(noise(number), **boxes)],
        lambda: [model(video)],
        # This many take a lane each, on graphs that are loaded a second time.
        lambda: model([noise([number, seed]) for seed in range(16)]),
    ]
    first = number % len(calls)
    return [everything_in(result) for call in calls[first:] + calls[:first] for result in call()]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", [*BUNDLES, "merged"])
def test_racing_calls_give_the_serial_results_from_the_first_call_on(bundles, own_inputs, name, backend):
    request = Request("cpu", backend, "fp32", threads=2)
    alone, shared = (open_model(bundles[name], request, lazy=True) for _ in "ab")
    serial = [calls_of(name, alone, own_inputs, number) for number in range(THREADS)]
    assert all(ours != theirs for ours, theirs in pairwise(serial))
    assert at_once(partial(calls_of, name, shared, own_inputs)) == serial


def test_each_thread_finds_its_own_phrases(tiny_bundle, own_inputs):
    def find(number):
        options = {"model": tiny_bundle, "backend": "onnxruntime", "precision": "fp32", "min_score": 0}
        return everything_in(kinelens.find(own_inputs[number][0], [f"{number + 2} dogs"], **options))

    assert at_once(find) == [find(number) for number in range(THREADS)]


def test_racing_loads_settle_auto_and_work(monkeypatch, tmp_path):
    monkeypatch.setenv("KINELENS_CACHE", str(tmp_path))
    monkeypatch.setattr("kinelens.choice._MOST_SECONDS", 0)
    models = at_once(lambda _: kinelens.load(BUNDLES["events"]))
    wanted = kinelens.load(BUNDLES["events"], precision="fp32")(noise(0)).events
    assert all(model(noise(0)).events == pytest.approx(wanted, abs=0.05) for model in models)
