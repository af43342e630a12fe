"""The built-in model: the readout in osie/, on an encoder that is downloaded."""

from pathlib import Path

from kinelens.baking import Order
from kinelens.defaults import ENCODER
from kinelens_export.checkpoints import load_weights, opening, read_config
from kinelens_export.image_encoders import load_encoder
from kinelens_export.quiet import borrowed_torch
from kinelens_export.saliency.checkpoint import Checkpoint, Config, build_network
from kinelens_export.saliency.export import write_saliency

FOLDER = Path(__file__).with_name("osie")
"""A checkpoint without its encoder's weights."""


def write_built_in(weights: Path | None, order: Order) -> None:
    config = read_config(FOLDER, Config)
    assert config.encoder is not None
    with borrowed_torch():
        order.report(f"Loading {weights or ENCODER}")
        encoder = load_encoder(str(weights or ENCODER), config.encoder.size)
        with opening(FOLDER):
            load_weights(FOLDER, {"saliency": (network := build_network(config.arch, encoder))})
        write_saliency(Checkpoint(config, network, encoder), order)
