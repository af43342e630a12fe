"""Fits the head on the streams' representations, as a scenario has it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from kinelens.defaults import Fusion as FusionName
from kinelens.defaults import Scenario
from kinelens.evaluation.ranking import mean_ap
from kinelens_export.events.course import Course
from kinelens_export.events.fusion import Fusion, fuse
from kinelens_export.events.head import Head, Term
from kinelens_export.events.streams import Stream
from kinelens_export.events.svm import Opinion, applied, fit_svm
from kinelens_export.folds import FOLDS

_SVM_GAIN, _SOFTMAX_GAIN, _NAMES_GAIN = 5.0, 1.0, 0.6
# A stream must make the held-out labels this much likelier, in nats, or it is as probably noise.
_WORTHWHILE = 3.0


class _Voice(NamedTuple):
    terms: list[Term]
    opinion: Opinion
    usual_gain: float


def fit_head(
    streams: Sequence[Stream],
    course: Course,
    scenario: Scenario,
    fusion: FusionName,
    report: Callable[[str], None],
) -> tuple[Head, float | None]:
    """With its mAP on held-out photos. The `streams` come slowest first, and it may leave one out."""
    trusted = list(range(FOLDS if scenario == "frozen" else 1))
    checked = torch.isin(course.folds, torch.tensor(trusted))
    truth, by_role = course.truth[checked], {stream.role: stream for stream in streams}
    vectors = {
        term: own
        for stream in streams
        for term, own in stream.vectors.items()
        if scenario == "global-local" or (term.fisher is not None) == (scenario == "local")
    }

    def given(term: Term, weights: Tensor | None, gain: float) -> list[_Voice]:
        if weights is None or term.fisher:
            return []
        return [_Voice([term], Opinion(weights, applied(weights, vectors[term][0, checked])), gain)]

    def learned(terms: list[Term]) -> _Voice:
        joined = vectors[terms[0]] if len(terms) == 1 else torch.cat([vectors[t] for t in terms], dim=2)
        return _Voice(terms, fit_svm(joined, course.truth, course.folds, trusted), _SVM_GAIN)

    if scenario == "softmax":
        voices = [v for term in vectors for v in given(term, by_role[term.role].softmax, _SOFTMAX_GAIN)]
    else:
        voices = [learned(list(vectors))] if fusion == "equal" else [learned([term]) for term in vectors]
    if mixes := (scenario, fusion) == ("softmax", "equal"):
        probabilities = torch.stack([voice.opinion.held_out.softmax(dim=1) for voice in voices]).mean(dim=0)
        fused = Fusion(torch.ones(len(voices)), torch.zeros(len(course.labels)), probabilities.log(), 0)
    else:
        if fusion == "learned":
            voices += [v for term in vectors for v in given(term, by_role[term.role].names, _NAMES_GAIN)]
            voices = _worthwhile(voices, truth, report)
        fused = _fused(voices, truth)
    head = _head(voices, fused, mixes)
    for term in (term for term in head.terms if term.fisher):
        fisher = by_role[term.role].fisher
        assert fisher is not None
        head.fishers[term.name] = fisher
    score = mean_ap(fused.logits.softmax(dim=1), nn.functional.one_hot(course.truth)[checked])
    return head.eval().requires_grad_(False), score


def _fused(voices: Sequence[_Voice], truth: Tensor) -> Fusion:
    usual = [voice.usual_gain / sum(v.usual_gain == voice.usual_gain for v in voices) for voice in voices]
    return fuse([voice.opinion.held_out for voice in voices], usual, truth)


def _worthwhile(voices: list[_Voice], truth: Tensor, report: Callable[[str], None]) -> list[_Voice]:
    roles = list(dict.fromkeys(voice.terms[0].role for voice in voices))
    if len(roles) == 1:
        return voices
    alone = {role: [voice for voice in voices if voice.terms[0].role == role] for role in roles}
    surprises = {role: _fused(own, truth).surprise for role, own in alone.items()}
    # The slower stream is the larger model, so the other needs evidence to stand in for it.
    better = roles[surprises[roles[1]] < surprises[roles[0]] - _WORTHWHILE]
    if _fused(voices, truth).surprise < surprises[better] - _WORTHWHILE:
        return voices
    report(f"The {better} stream alone does as well on held-out images, so the other is left out")
    return alone[better]


def _head(voices: Sequence[_Voice], fused: Fusion, mixes: bool) -> Head:
    terms, labels = list(dict.fromkeys(term for voice in voices for term in voice.terms)), len(fused.biases)
    totals = {term: torch.zeros(term.width + 1, labels) for term in terms}
    totals[terms[0]][-1] = fused.biases
    for voice, gain in zip(voices, fused.gains, strict=True):
        *parts, biases = (gain * voice.opinion.weights).split([*(term.width for term in voice.terms), 1])
        totals[voice.terms[0]][-1:] += biases
        for term, part in zip(voice.terms, parts, strict=True):
            totals[term][:-1] += part
    head = Head(terms, labels, mixes)
    for term, weights in totals.items():
        head.set_weights(term, weights)
    return head
