"""Turns phrases into linear tests on a frame's embedding, calibrated so that zero means "as likely as not".

SigLIP's raw score mixes a phrase's own content with how much it resembles any caption of the scene, and
each phrase has its own offset. docs/find.md gives the method and how the constants were fitted.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinelens.errors import UsageError
from kinelens.network import Floats
from kinelens.text import plain_words

_Test = tuple[Floats, float]

MAX_PHRASES = 500
PROMPT = "a photo of {}"

# Logistic-regression weights on SigLIP logits.
_PHRASE_WEIGHT = 1.35
_BACKGROUND_WEIGHT = 0.7
_ANY_CAPTION_WEIGHT = 0.5
_TYPICAL_PHOTO_WEIGHT = 0.6
_OFFSET = -6.5
_RIDGE = 0.03
# A background phrase this close to the user's is the same thing in other words, so it is no rival.
_SYNONYM_SIMILARITY = 0.8

# "A person" always loses to "a person standing", so it is judged by all the phrases about people together.
_PERSON_WEIGHT = 2.0
_PERSON_THRESHOLD = 0.6
# Where the rest of the phrase gives its own evidence, a person need only be plausible.
_PERSON_GATE_THRESHOLD = -0.4
SUBJECTS = ("a man", "a woman", "a child")
# Row against column: the logit lead that one subject needs over another.
_SUBJECT_LEADS = ((0.0, -1.0, -3.0), (-1.0, 0.0, -3.0), (2.5, 2.5, 0.0))
_ANYONE = {"person", "persons", "people", "someone", "somebody", "anyone", "anybody", "human", "humans"}
_SUBJECT_OF_WORD = {
    **dict.fromkeys(("man", "men"), 0),
    **dict.fromkeys(("woman", "women"), 1),
    **dict.fromkeys(("child", "children", "kid", "kids"), 2),
}
# These words lose to their own examples too, so any example will do. Many chances call for a higher bar.
_BROAD_KINDS = ("animal", "vehicle", "food", "room")
_EXAMPLE_MARGIN = 0.5
_ARTICLES = {"a", "an", "the", "any", "some"}


@dataclass(frozen=True)
class Background:
    """What phrases are judged against. Export computes it once."""

    vocabulary: Floats  # (phrases, width) embeddings of everyday descriptions
    kinds: NDArray[np.str_]  # for each description: "person", one of _BROAD_KINDS, or ""
    subjects: Floats  # embeddings of SUBJECTS
    typical_photo: Floats  # the mean embedding of varied photographs
    logit_scale: Floats

    @cached_property
    def mixtures(self) -> "Mixtures":
        return Mixtures(self.vocabulary, self.vocabulary.mean(axis=0))


@dataclass(frozen=True)
class Probes:
    """A phrase holds if any of its cases does, and a case holds if all of its linear tests do."""

    weights: Floats  # (tests, width)
    biases: Floats
    first_tests: NDArray[np.int64]  # where each case's tests begin
    first_cases: NDArray[np.int64]  # where each phrase's cases begin

    def evidence(self, embedding: Floats) -> Floats:
        """Log-odds that each phrase describes the frame."""
        tests = _times(self.weights, embedding) + self.biases
        return np.maximum.reduceat(np.minimum.reduceat(tests, self.first_tests), self.first_cases)


def clean_phrases(phrases: str | Sequence[str]) -> list[str]:
    """The distinct phrases in their order, with white space tidied."""
    given = [phrases] if isinstance(phrases, str) else list(phrases)
    if not 1 <= len(given) <= MAX_PHRASES:
        raise UsageError(f"Give from 1 to {MAX_PHRASES} phrases, not {len(given)}.")
    for phrase in given:
        if not isinstance(phrase, str) or not plain_words(phrase):
            raise UsageError(f"The phrase {phrase!r} has no words. Describe what to find, such as 'a dog'.")
        if set(plain_words(phrase)) <= _ARTICLES:
            raise UsageError(f'{phrase!r} is not a phrase. Put quotes around each one, as in "a dog".')
        if any("\ud800" <= character <= "\udfff" for character in phrase):
            raise UsageError(f"The phrase {phrase!r} is not valid text. Type it again as UTF-8.")
    return list(dict.fromkeys(" ".join(phrase.split()) for phrase in given))


def prompt_for(phrase: str) -> str:
    return PROMPT.format(phrase)


def make_probes(
    phrases: Sequence[str], embed: Callable[[list[str]], Iterable[Floats]], background: Background
) -> Probes:
    """`embed` runs the text tower on a list of prompts."""
    readings = list(dict.fromkeys(reading for phrase in phrases for reading in _readings(phrase)))
    embeddings = dict(zip(readings, embed([prompt_for(reading) for reading in readings]), strict=True))
    by_phrase = [
        [case for reading in _readings(phrase) for case in _cases(reading, embeddings[reading], background)]
        for phrase in phrases
    ]
    cases = [case for own in by_phrase for case in own]
    return Probes(
        weights=np.array([weights for case in cases for weights, _ in case], np.float32),
        biases=np.array([bias for case in cases for _, bias in case], np.float32),
        first_tests=np.cumsum([0, *map(len, cases[:-1])], dtype=np.int64),
        first_cases=np.cumsum([0, *map(len, by_phrase[:-1])], dtype=np.int64),
    )


def _readings(phrase: str) -> list[str]:
    """Captions name who acts, so SigLIP makes little of a bare "falling". "Raining" keeps its own reading."""
    return [phrase, f"a person {phrase}"] if plain_words(phrase)[0].endswith("ing") else [phrase]


def _cases(phrase: str, embedding: Floats, background: Background) -> list[list[_Test]]:
    words = [word for word in plain_words(phrase) if word not in _ARTICLES]
    if (kind := " ".join(words).removesuffix("s")) not in _BROAD_KINDS:
        return [_tests(words, embedding, background)]
    examples = [embedding, *background.vocabulary[background.kinds == kind]]
    tests = (_content_test(example, background) for example in examples)
    return [[(weights, bias - _EXAMPLE_MARGIN)] for weights, bias in tests]


def _tests(words: list[str], embedding: Floats, background: Background) -> list[_Test]:
    subject, *rest = words
    if subject not in _ANYONE and subject not in _SUBJECT_OF_WORD:
        return [_content_test(embedding, background)]
    if rest:
        return [_content_test(embedding, background), _person_test(_PERSON_GATE_THRESHOLD, background)]
    tests = [_person_test(_PERSON_THRESHOLD, background)]
    if (own := _SUBJECT_OF_WORD.get(subject)) is not None:
        logits = background.logit_scale * background.subjects
        tests += [
            (logits[own] - logits[other], -lead)
            for other, lead in enumerate(_SUBJECT_LEADS[own])
            if other != own
        ]
    return tests


def _person_test(threshold: float, background: Background) -> _Test:
    vocabulary, people = background.vocabulary, background.kinds == "person"
    direction = vocabulary[people].mean(axis=0) - vocabulary[~people].mean(axis=0)
    return _PERSON_WEIGHT * background.logit_scale * direction, -_PERSON_WEIGHT * threshold


def _times(rows: NDArray[Any], vector: NDArray[Any]) -> NDArray[Any]:
    """On this thread. BLAS would wake a pool that goes on spinning while the encoder needs the cores."""
    return np.asarray(np.einsum("rw,w->r", rows, vector))


def similarities(phrases: Floats, embedding: Floats, centre: Floats) -> Floats:
    """Cosines, measured from what they all have in common."""
    others, own = phrases - centre, embedding - centre
    return np.asarray(_times(others, own) / (np.linalg.norm(others, axis=1) * np.linalg.norm(own)))


class Mixtures:
    """Ridge regression on some phrases, solved once for every embedding that will come."""

    def __init__(self, phrases: Floats, centre: Floats) -> None:
        self._phrases, self.centre, self._rivals = phrases, centre, phrases - centre
        self._inverse = np.linalg.inv(self._rivals @ self._rivals.T + _RIDGE * np.eye(len(phrases)))

    def nearest(self, embedding: Floats) -> Floats:
        """The mixture that is nearest to the embedding, without its synonyms."""
        shares = _times(self._inverse, _times(self._rivals, embedding - self.centre))
        synonyms = np.flatnonzero(similarities(self._phrases, embedding, self.centre) >= _SYNONYM_SIMILARITY)
        # The least change that brings their shares to zero.
        columns = self._inverse[:, synonyms]
        shares -= _times(columns, np.linalg.solve(columns[synonyms], shares[synonyms]))
        return np.asarray(self.centre + _times(self._rivals.T, shares))


def _content_test(embedding: Floats, background: Background) -> _Test:
    """The phrase's logit, less the part that the background phrases' logits already predict."""
    any_caption, predicted = background.mixtures.centre, background.mixtures.nearest(embedding)
    direction = (
        _PHRASE_WEIGHT * embedding - _BACKGROUND_WEIGHT * predicted - _ANY_CAPTION_WEIGHT * any_caption
    )
    usual_logit = float(background.logit_scale * (embedding @ background.typical_photo))
    return background.logit_scale * direction, _OFFSET - _TYPICAL_PHOTO_WEIGHT * usual_logit
