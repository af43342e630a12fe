"""A bundle for each kind of model, from seeded random weights, so that no download or data set is needed."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from kinelens.manifest import Design, Learned
from kinelens_export.checkpoints import FORMAT_VERSION
from kinelens_export.events import checkpoint as events_checkpoint
from kinelens_export.events.encoders import StreamNetwork
from kinelens_export.events.fisher import FisherShape
from kinelens_export.events.head import Head, Term
from kinelens_export.image_encoders import EncoderSpec, ImageEncoder, build_encoder
from kinelens_export.locate.checkpoint import Checkpoint, Config
from kinelens_export.locate.networks import build_networks
from kinelens_export.locate.plan import plan_anchors
from kinelens_export.people import checkpoint as people_checkpoint
from kinelens_export.people.encoders import Encoders
from kinelens_export.saliency import checkpoint as saliency_checkpoint
from kinelens_export.sample_media import sample_pictures

_RATE, _LABELS = 5.0, ["first", "second", "third"]


def _timm(architecture: str, size: int = 160) -> EncoderSpec:
    arguments = json.dumps({"architecture": architecture, "num_classes": 0})
    return EncoderSpec(architecture, "timm", arguments, size, [0.5] * 3, [0.25] * 3)


@torch.no_grad()
def _random_encoder(spec: EncoderSpec) -> ImageEncoder:
    torch.manual_seed(0)
    encoder = build_encoder(spec)
    # With their initial statistics, batch norms let the signal fade below fp16's range.
    for norm in (module for module in encoder.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        norm.train().momentum = None
        norm.weight.fill_(0.5)
        norm.bias.normal_(0.5, 0.1)
    encoder(torch.from_numpy(np.stack(sample_pictures(spec.size))))
    return encoder.eval()


def people(spec: EncoderSpec) -> Callable[[Path], None]:
    def write(folder: Path) -> None:
        design = Design("shared", "detected", _LABELS, ["fourth"], True, 0, False, [])
        encoders = Encoders(_random_encoder(spec), [], None)
        config = people_checkpoint.Config(FORMAT_VERSION, "people", design, spec, 0, None)
        people_checkpoint.Checkpoint(config, people_checkpoint.Networks(design, encoders), encoders).save(
            folder
        )

    return write


def events(spec: EncoderSpec) -> Callable[[Path], None]:
    def write(folder: Path) -> None:
        encoder = _random_encoder(spec)
        pooled, maps = StreamNetwork(encoder, with_maps=True)(torch.zeros(1, spec.size, spec.size, 3))
        shape = FisherShape(maps.shape[3], 64, 256)
        terms = [Term("object", pooled.shape[1], None), Term("object", shape.length, shape)]
        config = events_checkpoint.Config(
            FORMAT_VERSION, "events", "global-local", _LABELS, {"object": spec}, terms, False, []
        )
        events_checkpoint.Checkpoint(config, Head(terms, len(_LABELS)), {"object": encoder}).save(folder)

    return write


def saliency(spec: EncoderSpec) -> Callable[[Path], None]:
    def write(folder: Path) -> None:
        encoder, config = (
            _random_encoder(spec),
            saliency_checkpoint.Config(FORMAT_VERSION, "saliency", "modern", spec, []),
        )
        saliency_checkpoint.Checkpoint(
            config, saliency_checkpoint.build_network("modern", encoder), encoder
        ).save(folder)

    return write


def localizer(spec: EncoderSpec) -> Callable[[Path], None]:
    @torch.no_grad()
    def write(folder: Path) -> None:
        encoder = _random_encoder(spec)
        channels = 2 * encoder(torch.zeros(1, spec.size, spec.size, 3)).shape[1]
        anchors = plan_anchors([1.0, 3.0, 8.0], _RATE, "modern", None)
        learned = Learned("modern", anchors, 0.5, {})
        config = Config(
            FORMAT_VERSION, "locate", _LABELS, _RATE, channels, learned, spec, "frames-and-differences"
        )
        Checkpoint(config, build_networks("modern", channels, len(_LABELS), anchors), encoder).save(folder)

    return write


MODELS = {
    "MobileNetV3": localizer(_timm("mobilenetv3_large_100")),
    "ResNet-18": localizer(_timm("resnet18")),
    "SigLIP": localizer(EncoderSpec("siglip", "siglip", "{}", 224, [0.5] * 3, [0.5] * 3)),
    "people": people(_timm("mobilenetv3_large_100", 384)),
    "events": events(_timm("resnet18", 224)),
    "saliency": saliency(_timm("mobilenetv3_large_100", 384)),
}
"""Each writes a checkpoint. A new task joins `make backend-check` by adding its own."""
