"""A plain timm vision transformer, such as DINOv2, as a tower that suits dynamic int8."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from kinelens_export.image_encoders import ImageEncoder
from kinelens_export.transformer import Block, Patches, blocks_of
from kinelens_export.vectors import noise

_MOST_DRIFT = 1e-3


class ClassTokenTower(nn.Module):
    """(batch, size, size, 3) RGB bytes to the class token."""

    def __init__(self, encoder: ImageEncoder) -> None:
        super().__init__()
        network: Any = copy.deepcopy(encoder.network)
        prefixes = network.num_prefix_tokens
        (blank,) = network._pos_embed(
            0 * network.patch_embed(torch.zeros(1, 3, encoder.spec.size, encoder.spec.size))
        )
        gain, offset = encoder.normalise.gain.flatten(), encoder.normalise.offset.flatten()
        self.patches = Patches(network.patch_embed.proj, blank[prefixes:], gain, offset)
        self.prefix = nn.Parameter(blank[None, :prefixes].clone())
        self.blocks = nn.ModuleList(_block(layer) for layer in network.blocks)
        self.norm: nn.LayerNorm = network.norm

    def forward(self, pixels: Tensor) -> Tensor:
        *earlier, last = blocks_of(self)
        tokens = torch.cat([self.prefix.expand(pixels.shape[0], -1, -1), self.patches(pixels)], dim=1)
        for block in earlier:
            tokens = block(tokens)
        pooled: Tensor = self.norm(last.feed_forward(last.attend(tokens, asking=1)))
        return pooled.squeeze(1)


def _block(layer: Any) -> Block:
    attention, mlp = layer.attn, layer.mlp
    queries = slice(attention.qkv.out_features // 3)
    for parameter in (attention.qkv.weight, attention.qkv.bias):
        parameter.data[queries] *= attention.scale
    for linear, scaling in ((attention.proj, layer.ls1), (mlp.fc2, layer.ls2)):
        linear.weight.data, linear.bias.data = scaling(linear.weight.T).T.contiguous(), scaling(linear.bias)
    return Block(
        attention.num_heads,
        (layer.norm1, attention.qkv, attention.proj),
        (layer.norm2, mlp.fc1, mlp.fc2),
        "none",
    )


@torch.no_grad()
def is_plain_vit(encoder: ImageEncoder) -> bool:
    """timm has scores of variants, so the test is whether the tower gives what the encoder does."""
    if type(encoder.network).__name__ != "VisionTransformer":
        return False
    pictures = (100 * noise(1, encoder.spec.size, encoder.spec.size, 3)).clamp(max=255).byte()
    try:
        return torch.allclose(ClassTokenTower(encoder)(pictures), encoder(pictures), atol=_MOST_DRIFT)
    except (AttributeError, AssertionError, RuntimeError, TypeError, ValueError):
        return False
