"""Real models of people. The floors lie a little under the figures in docs/people.md."""

import pytest

import kinelens

pytestmark = pytest.mark.acceptance


def test_the_default_model_keeps_its_accuracy(shared_data, tmp_path):
    kinelens.train("people", shared_data / "stanford40", tmp_path / "checkpoint")
    kinelens.export(tmp_path / "checkpoint", tmp_path / "bundle", device="cpu")
    maps = kinelens.evaluate(tmp_path / "bundle", shared_data / "stanford40").maps()
    assert maps["given"] >= 0.85 and maps["matched"] >= 0.8


def test_the_built_in_tells_two_people_apart(shared_data):
    from benchmarks.people.data import side_by_side, stanford

    by_action = {next(iter(image.people[0].actions)): image for image in stanford("training")}
    ((picture, boxes),) = side_by_side([by_action["riding_a_horse"], by_action["using_a_computer"]])
    found = kinelens.load("people")(picture, boxes=boxes).people
    assert [max(p.actions, key=p.actions.get) for p in found] == ["riding horse", "using computer"]
