"""Calibration, in a made-up embedding space where each concept has its own axis."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from kinelens.tasks.locate.phrases import Background, Mixtures, make_probes

CONCEPTS = "caption human man woman child standing sitting falling dog cat table floor sky blond other"
VOCABULARY = {
    "human man": "person",
    "human woman": "person",
    "human child": "person",
    "human standing": "person",
    "human sitting": "person",
    "dog": "animal",
    "cat": "animal",
    "table": "",
    "floor": "",
    "sky": "",
}


def vector(concepts):
    return np.float32([concept in concepts.split() for concept in CONCEPTS.split()])


def text(concepts):
    words = vector(concepts) / np.sqrt(len(concepts.split()))
    return np.float32(0.87 * vector("caption") + 0.5 * words)


def holds(phrase, meaning, seen):
    vocabulary = np.stack([text(entry) for entry in VOCABULARY])
    kinds = np.array(list(VOCABULARY.values()))
    background = Background(vocabulary, kinds, vocabulary[:3], 0 * vector(""), np.float32(117))

    def embed(prompts):
        return [text(meaning if prompt.endswith(f"of {phrase}") else "human falling") for prompt in prompts]

    return make_probes([phrase], embed, background).evidence(0.17 * vector(seen))[0] > 0


@pytest.mark.parametrize(
    ("phrase", "meaning", "present", "absent"),
    [
        ("a dog", "dog", "dog floor", "cat floor"),
        ("Someone", "human", "human standing floor", "table floor"),
        ("a man", "human man", "human man standing", "human woman standing"),
        ("the kids", "human child", "human child", "human man"),
        ("a person falling", "human falling", "human falling floor", "human standing floor"),
        ("a woman with blond hair", "human woman blond", "human woman blond", "blond table floor"),
        ("falling", "other", "human falling floor", "falling table floor"),
        ("animals", "other", "cat sky", "human standing sky"),
    ],
)
def test_a_phrase_holds_where_it_should_and_not_for_its_neighbours(phrase, meaning, present, absent):
    assert holds(phrase, meaning, present)
    assert not holds(phrase, meaning, absent)


@pytest.mark.parametrize("synonyms", [0, 1, 3])
def test_the_nearest_mixture_is_a_ridge_regression_without_the_synonyms(synonyms):
    chance = np.random.default_rng(synonyms)
    phrases, wanted, centre = chance.normal(size=(12, 40)), chance.normal(size=40), chance.normal(0, 0.1, 40)
    phrases[:synonyms] = wanted + chance.normal(0, 0.2, (synonyms, 40))
    rivals = phrases[synonyms:] - centre
    shares = Ridge(0.03, fit_intercept=False).fit(rivals.T, wanted - centre).coef_
    np.testing.assert_allclose(Mixtures(phrases, centre).nearest(wanted), centre + shares @ rivals, atol=1e-8)
