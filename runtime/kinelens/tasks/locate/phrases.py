"""Turns phrases into linear tests on a frame's embedding, calibrated so that zero means "as likely as not".

SigLIP's raw score mixes a phrase's own content with how much it resembles any caption of the scene, and
each phrase has its own offset. docs/find.md gives the method and how the constants were fitted.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinelens.errors import UsageError
from kinelens.text import plain_words

Floats = NDArray[np.float32]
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
_SUBJECT_LEADS = ((0.0, -1.5, -3.0), (-1.5, 0.0, -3.0), (2.5, 2.5, 0.0))
_ANYONE = {"person", "persons", "people", "someone", "somebody", "anyone", "anybody", "human", "humans"}
_SUBJECT_OF_WORD = {
    **dict.fromkeys(("man", "men"), 0),
    **dict.fromkeys(("woman", "women"), 1),
    **dict.fromkeys(("child", "children", "kid", "kids"), 2),
}
_ARTICLES = {"a", "an", "the", "any", "some"}


@dataclass(frozen=True)
class Background:
    """What phrases are judged against. Export computes it once."""

    vocabulary: Floats  # (phrases, width) embeddings of everyday descriptions
    about_people: NDArray[np.bool_]
    subjects: Floats  # embeddings of SUBJECTS
    typical_photo: Floats  # the mean embedding of varied photographs
    logit_scale: Floats


@dataclass(frozen=True)
class Probes:
    """Each phrase is one or more linear tests, and its evidence is that of its weakest."""

    weights: Floats  # (tests, width)
    biases: Floats
    first_tests: NDArray[np.int64]  # where each phrase's tests begin

    def evidence(self, embedding: Floats) -> Floats:
        """Log-odds that each phrase describes the frame."""
        # einsum stays on this thread; BLAS would wake a pool that competes with the encoder.
        tests = np.einsum("tw,w->t", self.weights, embedding) + self.biases
        weakest: Floats = np.minimum.reduceat(tests, self.first_tests)
        return weakest


def clean_phrases(phrases: str | Sequence[str]) -> list[str]:
    """The distinct phrases in their order, with white space tidied."""
    given = [phrases] if isinstance(phrases, str) else list(phrases)
    if not 1 <= len(given) <= MAX_PHRASES:
        raise UsageError(f"Give from 1 to {MAX_PHRASES} phrases, not {len(given)}.")
    for phrase in given:
        if not isinstance(phrase, str) or not plain_words(phrase):
            raise UsageError(f"The phrase {phrase!r} has no words. Describe what to find, such as 'a dog'.")
        if any("\ud800" <= character <= "\udfff" for character in phrase):
            raise UsageError(f"The phrase {phrase!r} is not valid text. Type it again as UTF-8.")
    return list(dict.fromkeys(" ".join(phrase.split()) for phrase in given))


def prompt_for(phrase: str) -> str:
    return PROMPT.format(phrase)


def make_probes(phrases: Sequence[str], embeddings: Sequence[Floats], background: Background) -> Probes:
    """`embeddings` are those of `prompt_for` each phrase."""
    groups = [_tests(phrase, vector, background) for phrase, vector in zip(phrases, embeddings, strict=True)]
    tests = [test for group in groups for test in group]
    return Probes(
        weights=np.array([weights for weights, _ in tests], np.float32),
        biases=np.array([bias for _, bias in tests], np.float32),
        first_tests=np.cumsum([0, *map(len, groups[:-1])], dtype=np.int64),
    )


def _tests(phrase: str, embedding: Floats, background: Background) -> list[_Test]:
    subject, *rest = [word for word in plain_words(phrase) if word not in _ARTICLES] or [""]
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
    vocabulary, people = background.vocabulary, background.about_people
    direction = vocabulary[people].mean(axis=0) - vocabulary[~people].mean(axis=0)
    return _PERSON_WEIGHT * background.logit_scale * direction, -_PERSON_WEIGHT * threshold


def _content_test(embedding: Floats, background: Background) -> _Test:
    """The phrase's logit, less the part that the background phrases' logits already predict."""
    any_caption = background.vocabulary.mean(axis=0)
    others, own = background.vocabulary - any_caption, embedding - any_caption
    similarity = others @ own / (np.linalg.norm(others, axis=1) * np.linalg.norm(own))
    rivals = others[similarity < _SYNONYM_SIMILARITY]
    mixture = np.linalg.solve(rivals @ rivals.T + _RIDGE * np.eye(len(rivals)), rivals @ own)
    predicted = any_caption + mixture @ rivals
    direction = (
        _PHRASE_WEIGHT * embedding - _BACKGROUND_WEIGHT * predicted - _ANY_CAPTION_WEIGHT * any_caption
    )
    usual_logit = float(background.logit_scale * (embedding @ background.typical_photo))
    return background.logit_scale * direction, _OFFSET - _TYPICAL_PHOTO_WEIGHT * usual_logit
