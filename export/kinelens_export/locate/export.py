"""From a localizer's checkpoint to a bundle."""

import math
from pathlib import Path

import torch
from torch import Tensor, nn

from kinelens.baking import Order, finish
from kinelens.bundle import write_bundle
from kinelens.defaults import LOCATE
from kinelens.manifest import TrainedTask
from kinelens.tasks.locate.tcn.anchors import place
from kinelens.tasks.locate.tcn.modern import pool
from kinelens.tasks.locate.tcn.paper import classifier_samples, ranker_samples
from kinelens.variants import FP16
from kinelens_export.checked_export import export_network
from kinelens_export.encoder_export import exported_encoder, only_encoder
from kinelens_export.footage import videos_to_calibrate_on
from kinelens_export.locate.checkpoint import Checkpoint
from kinelens_export.locate.networks import pytorch_detector
from kinelens_export.quiet import borrowed_torch

_OUTPUTS = {
    "timeline": ["features", "log_odds"],
    "head": ["scores", "shifts"],
    "ranker": ["ranks"],
    "classifier": ["classes"],
}
_REFERENCE_STEPS, _REFERENCE_ANCHORS = 24, 4


def export_checkpoint(source: Path, order: Order) -> None:
    with borrowed_torch(), torch.no_grad():
        checkpoint = Checkpoint.open(source)
        config, exported = checkpoint.config, None
        trained_on = [content for content, use in config.learned.videos.items() if use == "training"]
        # SigLIP calibrates well on the sample clips alone, as it does for `find`.
        needed = config.encoder is not None and config.encoder.library != "siglip"
        videos = videos_to_calibrate_on(trained_on, order, needed=needed)
        if checkpoint.encoder is not None and config.input_kind is not None:
            exported = exported_encoder(
                checkpoint.encoder, config.input_kind, order.encoder_precision, order.report
            )
        order.report("Exporting the localizer")
        with write_bundle(order.folder) as writer:
            graphs = {
                name: export_network(writer, name, checkpoint.networks[name], inputs, _OUTPUTS[name])
                for name, inputs in _reference_inputs(checkpoint).items()
            }
            anchors = config.learned.anchors
            ahead = anchors.delay or pytorch_detector(checkpoint.networks, config.learned).margin
            look_ahead = ahead and math.ceil(1000 * ahead * anchors.step_rows / config.rate - 1e-6) / 1000
            encoder = only_encoder(exported)[0] if exported else None
            task = TrainedTask(
                "trained", encoder, graphs, config.labels, config.rate, look_ahead, config.learned
            )
            finish(writer, {LOCATE: task}, [exported] if exported else [], order, [FP16], videos)


def _reference_inputs(checkpoint: Checkpoint) -> dict[str, dict[str, Tensor]]:
    """By graph. They come from noise, never from the user's footage."""
    timeline = checkpoint.networks["timeline"]
    assert isinstance(timeline.embed, nn.Linear)
    wanted = torch.randn(
        _REFERENCE_STEPS, timeline.embed.out_features, generator=torch.Generator().manual_seed(0)
    )
    # Features of the size that the network is used to, whatever the user's units are.
    steps = (wanted - timeline.embed.bias) @ torch.linalg.pinv(timeline.embed.weight, rtol=1e-3).T
    features = timeline(steps)[0].numpy()
    placed = place(checkpoint.config.learned.anchors, _REFERENCE_STEPS)
    placed = placed[torch.linspace(0, len(placed) - 1, _REFERENCE_ANCHORS).long().numpy()]
    if checkpoint.config.learned.arch == "paper":
        return {
            "timeline": {"steps": steps},
            "ranker": {"pairs": torch.from_numpy(ranker_samples(features, placed))},
            "classifier": {"samples": torch.from_numpy(classifier_samples(features, placed))},
        }
    bins = torch.from_numpy(pool(features, placed.windows()))
    return {
        "timeline": {"steps": steps},
        "head": {"bins": bins, "lengths": torch.from_numpy(placed.lengths[:, None])},
    }
