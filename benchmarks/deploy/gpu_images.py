"""The part of `make backend-check` for the image tasks."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import kinelens
from benchmarks.ops.measure import wall_microseconds
from kinelens.backends import Request
from kinelens.backends.cuda.device import CudaDevice
from kinelens.bundle import Bundle
from kinelens.choice import choices
from kinelens.defaults import PEOPLE
from kinelens.precision import LOSS_BUDGETS, losses
from kinelens.tools.verify import compare
from kinelens_export.sample_media import sample_pictures

_BOXES = [[20 * place, 40, 20 * place + 150, 440] for place in range(16)]


def _answers(result: kinelens.Result) -> Any:
    if result.saliency is not None:
        return result.saliency[None]
    if result.events:
        return np.array([[*result.events.values()]])
    parts = [[box or [0] * 4 for box in person.parts.values()] for person in result.people]
    return np.hstack(
        [np.reshape(parts, (len(parts), -1)) / 480, [[*p.actions.values()] for p in result.people]]
    )


def check_images(bundle: Bundle, backend: str) -> Iterator[dict[str, Any]]:
    """For each precision, against PyTorch's stored outputs and against the CPU."""
    picture, boxes = sample_pictures(480)[-1], _BOXES if PEOPLE in bundle.manifest.tasks else None
    expected = _answers(kinelens.load(bundle.folder, device="cpu", precision="fp32")(picture, boxes=boxes))
    for choice in choices(bundle, request := Request("cuda", backend)):
        stored = list(compare(bundle, Request("cuda", backend, choice.precision)))
        model, device = kinelens.Model(bundle, choice, request), choice.backend.device
        assert isinstance(device, CudaDevice)
        model(picture, boxes=boxes)
        before = device.gpu.waits, device.replays
        loss = float(losses(_answers(model(picture, boxes=boxes)), expected).max())
        counts = device.gpu.waits - before[0], device.replays - before[1]
        yield {
            "library": choice.backend.describe(),
            "precision": choice.precision,
            "losses on the stored inputs": {row.network: row.error or row.loss for row in stored},
            "loss on a picture": loss,
            "waits and replays an image": counts,
            "passed": all(row.passed for row in stored)
            and loss < LOSS_BUDGETS[choice.precision].worst
            and counts == (1, backend != "onnxruntime"),
            "microseconds for 1 and 16 people, or images": [
                wall_microseconds(
                    partial(model, picture, boxes=boxes[:n]) if boxes else partial(model, [picture] * n)
                )
                for n in (1, 16)
            ],
        }
