"""Fits the classifier and the context rescoring, and turns their margins into probabilities."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from kinelens.evaluation.ranking import mean_ap
from kinelens.tasks.people.scores import rescoring_inputs, scores_of
from kinelens_export.people.checkpoint import Networks
from kinelens_export.people.course import Course
from kinelens_export.people.linear import Fit, calibrate, fit_linear

# The whole person, each part, and the context. Parts mostly repeat the whole, so they count for less.
_WHOLE, _PART, _CONTEXT = 1.0, 0.6, 1.8


@torch.no_grad()
def fit_classifier(
    networks: Networks, course: Course, features: Tensor, names: Tensor | None, trusted: Tensor
) -> float | None:
    """Gives the cross-validated mAP of the `trusted` people, whom the encoder has not been tuned on.

    `features` is (copies, people, width). `names` is what the actions' own words look for in the context.
    """
    design, (copies, people, width) = course.design, features.shape
    actions, channels, is_paper = len(design.actions), width // design.regions, design.views == "warped"
    rows, context = features.flatten(0, 1), slice(width - channels, width)

    def fit(shares: list[float], truth: Tensor) -> Fit:
        scales = torch.tensor(shares).repeat_interleave(channels)
        weights, held_out = fit_linear(
            rows * scales, truth.repeat(copies, 1), course.folds.repeat(copies), copies, svm=is_paper
        )
        return Fit(weights * nn.functional.pad(scales, (0, 1), value=1)[:, None], held_out[:people])

    whole, part, scene = (1.0, 1.0, 0.0) if is_paper else (_WHOLE, _PART, _CONTEXT)
    weights, logits = fit(
        [whole, *[part] * 3 * (design.parts != "none"), *[scene] * design.has_context], course.truth
    )
    doing, wearing, hints = slice(actions), slice(actions, None), torch.zeros_like(weights)
    if names is not None:
        hints[context, doing] = names.T
    hinted = rows[:people] @ hints[:-1]
    for columns, exclusive in ((doing, design.exclusive), (wearing, False)):
        if not (truth := course.truth[trusted, columns]).shape[1]:
            continue
        gain, trust, biases = calibrate(
            logits[trusted, columns], hinted[trusted, columns], truth, exclusive=exclusive
        )
        weights[:, columns] += trust / gain * hints[:, columns]
        logits[:, columns] += trust / gain * hinted[:, columns]
        if columns is wearing or not design.rescores:
            weights[:, columns], logits[:, columns] = (
                gain * weights[:, columns],
                gain * logits[:, columns] + biases,
            )
            weights[-1, columns] += biases
    if design.rescores:
        seen = fit([0.0] * (design.regions - 1) + [1.0], course.truth[:, doing])
        weights = torch.hstack([weights, seen.weights])
        logits[:, doing] = _fit_rescoring(
            networks.rescoring, course, logits[:, doing], seen.held_out, trusted
        )
    networks.classifier.linear.weight[:], networks.classifier.linear.bias[:] = weights[:-1].T, weights[-1]
    scores = np.hstack(scores_of(logits.numpy(), replace(design, rescores=False), {}))
    return mean_ap(scores[trusted.numpy()], course.truth[trusted])


def _fit_rescoring(matrix: Tensor, course: Course, own: Tensor, scene: Tensor, trusted: Tensor) -> Tensor:
    """For each action, an SVM on the person's score, the scene's, and the others' best for all actions."""
    actions, counts = own.shape[1], [len(image.people) for image in course.images]
    by_image = zip(own.split(counts), scene.split(counts), strict=True)
    inputs = torch.from_numpy(np.vstack([rescoring_inputs(a.numpy(), b.numpy()) for a, b in by_image]))
    truth, margins = course.truth[:, :actions], torch.zeros_like(own)
    for action in range(actions):
        used = [action, actions + action, *range(2 * actions, 3 * actions)]
        fit = fit_linear(inputs[:, used], truth[:, [action]], course.folds, 1, svm=True)
        matrix[[*used, -1], action], margins[:, action] = fit.weights[:, 0], fit.held_out[:, 0]
    gain, _, biases = calibrate(
        margins[trusted], torch.zeros(1), truth[trusted], exclusive=course.design.exclusive
    )
    matrix *= gain
    matrix[-1] += biases
    return gain * margins + biases
