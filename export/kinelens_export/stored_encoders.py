"""Builds the encoder that a checkpoint describes. Its config may come from anyone."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace

import torch

from kinelens_export.image_encoders import EncoderSpec, ImageEncoder, build_encoder, check_size

MAX_ARGUMENT = 1 << 20
# Tables of positions are filled before a layer registers them.
_MAX_SIDES = {"img_size": 2048, "image_size": 2048, "window_size": 64}
# transformers takes others that name code to download, such as attn_implementation.
_SIGLIP_SHAPE = (
    *("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_channels"),
    *("image_size", "patch_size", "hidden_act", "layer_norm_eps", "attention_dropout", "vision_use_head"),
)
_TIMM_LOADING = ("pretrained", "checkpoint", "cache", "device")


def stored_encoder(spec: EncoderSpec) -> ImageEncoder:
    """With random weights. Raises ValueError if the arguments go beyond the network's shape."""
    check_size(spec.size, "image")
    if not (len(spec.mean) == len(spec.std) == 3 and all(1e-6 < own < 1e6 for own in spec.std)):
        raise ValueError("it needs a mean and a positive deviation for each of three colours")
    if not all(abs(own) < 1e6 for own in spec.mean):
        raise ValueError(f"its mean cannot be {spec.mean}")
    if not isinstance(arguments := json.loads(spec.arguments), dict):
        raise ValueError("its arguments are not a JSON object")
    if spec.library == "siglip":
        arguments = {name: value for name, value in arguments.items() if name in _SIGLIP_SHAPE}
    for name, value in arguments.items():
        most = _MAX_SIDES.get(name, MAX_ARGUMENT)
        if name.startswith(_TIMM_LOADING) or not all(abs(own) <= most for own in _numbers_in(value)):
            raise ValueError(f"{name:.40} cannot be {value!r:.60}")
    encoder = ImageEncoder(spec, build_encoder(replace(spec, arguments=json.dumps(arguments))).network)
    width_of(encoder)  # it must run at its size
    return encoder


def blank_picture(encoder: ImageEncoder) -> torch.Tensor:
    return torch.zeros(1, encoder.spec.size, encoder.spec.size, 3, dtype=torch.uint8)


@torch.no_grad()
def width_of(encoder: ImageEncoder) -> int:
    return math.prod(encoder(blank_picture(encoder)).shape)


def _numbers_in(value: object) -> Iterator[float]:
    if isinstance(value, int | float):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers_in(item)
