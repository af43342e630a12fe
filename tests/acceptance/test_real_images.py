"""Real models of events and saliency. The floors lie a little under the figures in the manual."""

import pytest

import kinelens

pytestmark = pytest.mark.acceptance


@pytest.mark.parametrize(("light", "floor"), [(False, 0.79), (True, 0.6)])
def test_the_recipes_for_events_keep_their_accuracy(shared_data, tmp_path, light, floor):
    kinelens.train("events", shared_data / "wider-events", tmp_path / "checkpoint", light=light)
    kinelens.export(tmp_path / "checkpoint", tmp_path / "bundle", device="cpu")
    assert kinelens.evaluate(tmp_path / "bundle", shared_data / "wider-events").mean_ap >= floor


def test_the_built_in_occasions_tell_a_match_from_a_forest(shared_data):
    folders = {"soccer": "wider-events/test/37--Soccer", "background": "scene15/Forest"}
    for label, folder in folders.items():
        scores = [result.events for result in kinelens.load("events").each(shared_data / folder)]
        assert sum(max(own, key=own.get) == label for own in scores) > 0.6 * len(scores)


def test_the_built_in_saliency_keeps_its_accuracy(shared_data):
    metrics = kinelens.evaluate("saliency", shared_data / "osie", subset="last:100").metrics
    assert metrics["cc"] >= 0.8 and metrics["nss"] >= 3
