"""From a model of saliency to a bundle."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

from kinelens.baking import Order, finish
from kinelens.bundle import Bundle, BundleWriter, write_bundle
from kinelens.defaults import IMAGE_FPS, SALIENCY
from kinelens.files import scratch_beside
from kinelens.manifest import FORMAT_VERSION, Encoder, Manifest, SaliencyTask
from kinelens.media.images import Photo
from kinelens.tasks.saliency.networks import READOUT
from kinelens.variants import FP16
from kinelens_export.checked_export import Stage, export_encoder, export_network
from kinelens_export.checkpoints import weights_of
from kinelens_export.encoder_export import only_encoder
from kinelens_export.footage import images_to_calibrate_on
from kinelens_export.map_encoder import exported_maps
from kinelens_export.quiet import borrowed_torch
from kinelens_export.saliency.checkpoint import Checkpoint
from kinelens_export.saliency.paper import Deep, Shallow
from kinelens_export.saliency.readout import Readout
from kinelens_export.sample_media import sample_pictures
from kinelens_export.vectors import noise

_MAP = "saliency"


def export_checkpoint(source: Path, order: Order) -> None:
    with borrowed_torch():
        write_saliency(Checkpoint.open(source), order)


@torch.no_grad()
def write_saliency(checkpoint: Checkpoint, order: Order) -> None:
    config, network = checkpoint.config, checkpoint.network
    images = images_to_calibrate_on(config.images, order, needed=config.arch != "shallow")
    with (
        write_bundle(order.folder) as writer,
        scratch_beside(order.folder) as scratch,
    ):
        if isinstance(network, Readout):
            assert checkpoint.encoder is not None
            source = exported_maps(checkpoint.encoder, order.report)
            _, *maps = only_encoder(source)[1].trunk.outputs.items()
            order.report("Exporting the readout")
            inputs = {name: noise(2, *tensor.shape) for name, tensor in maps}
            graphs = {READOUT: export_network(writer, READOUT, network, inputs, [_MAP], slice(1))}
        else:
            source, graphs = _exported(network, config.arch, BundleWriter(scratch), order), {}
        task = SaliencyTask(
            "saliency", only_encoder(source)[0], graphs, config.arch, IMAGE_FPS, config.images
        )
        finish(writer, {SALIENCY: task}, [source], order, [FP16], images)


def _exported(network: Shallow | Deep, arch: str, writer: BundleWriter, order: Order) -> Bundle:
    """The whole network is the encoder, so it has the variants."""
    photos = map(Photo, sample_pictures(network.size[1])[:: 2 if isinstance(network, Shallow) else 12])
    pixels = torch.from_numpy(np.stack([photo.view(photo.box, *network.size) for photo in photos]))
    # The shallow network's time goes on reading its dense layers' weights, which int8 makes a quarter.
    precisions = ["fp32", *["int8"] * isinstance(network, Shallow)]
    builders: dict[str, Callable[[], nn.Module]] = {precision: lambda: network for precision in precisions}
    graphs = export_encoder(
        writer, [Stage(f"{arch}_network", "pixels", pixels, _MAP, network(pixels), builders)], order.report
    )
    name = f"{arch}-{hashlib.sha256(weights_of(network)).hexdigest()[:16]}"
    encoder = Encoder(f"the {arch} saliency network", "frames", "crop-bilinear-rgb", graphs, tokenizer=None)
    return Bundle(writer.folder, Manifest(FORMAT_VERSION, {name: encoder}, {}))
