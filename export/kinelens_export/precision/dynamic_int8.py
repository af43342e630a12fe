"""Int8 for CPUs: even out the activations in PyTorch, then quantise the exported graph."""

from collections.abc import Iterable
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from kinelens_export.transformer import blocks_of

# The share of each channel's range that moves from the activations into the weights.
_MIGRATION = 0.6


def smooth(tower: nn.Module, inputs: Iterable[Tensor]) -> None:
    """Rescales channels in place so that none dominates an int8 range; the function stays the same.

    This is SmoothQuant (Xiao et al., ICML 2023), with each channel also centred where that is free.
    """
    blocks = blocks_of(tower)
    ranges = _input_ranges(
        tower, [m for b in blocks for m in (b.qkv, b.attention_out, b.expand, b.contract)], inputs
    )
    for block in blocks:
        for norm, linear in ((block.attention_norm, block.qkv), (block.mlp_norm, block.expand)):
            centre, scale = _absorb(linear, *ranges[linear], centred=True)
            norm.weight.data /= scale
            norm.bias.data = (norm.bias - centre) / scale
        # Attention averages the values, so their shift and scale pass straight through it.
        centre, scale = _absorb(block.attention_out, *ranges[block.attention_out], centred=True)
        values = slice(-len(scale), None)
        block.qkv.weight.data[values] /= scale[:, None]
        block.qkv.bias.data[values] = (block.qkv.bias[values] - centre) / scale
        _, scale = _absorb(block.contract, *ranges[block.contract], centred=False)
        block.hidden_scale = nn.Parameter(1 / scale)


def _input_ranges(
    tower: nn.Module, linears: list[nn.Linear], inputs: Iterable[Tensor]
) -> dict[nn.Module, tuple[Tensor, Tensor]]:
    ranges: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    def widen(linear: nn.Module, arguments: tuple[Tensor]) -> None:
        low, high = arguments[0].flatten(0, -2).aminmax(dim=0)
        known_low, known_high = ranges.get(linear, (low, high))
        ranges[linear] = (low.minimum(known_low), high.maximum(known_high))

    hooks = [linear.register_forward_pre_hook(widen) for linear in linears]
    for item in inputs:
        tower(item[None])
    for hook in hooks:
        hook.remove()
    return ranges


def _absorb(linear: nn.Linear, low: Tensor, high: Tensor, *, centred: bool) -> tuple[Tensor, Tensor]:
    """Changes `linear` to expect (input - centre) / scale, and returns those two."""
    centre = (low + high) / 2 if centred else torch.zeros_like(low)
    reach = (high - centre).maximum(centre - low)
    # A channel that calibration never excited must not be magnified without bound.
    reach = reach.clamp(min=float(reach.median()) / 2)
    scale = reach**_MIGRATION / linear.weight.abs().amax(dim=0).clamp(min=1e-5) ** (1 - _MIGRATION)
    linear.bias.data += linear.weight @ centre
    linear.weight.data *= scale
    return centre, scale


def quantise(model: onnx.ModelProto, path: Path) -> None:
    """Writes `model` with int8 weights in its matrix products; activation ranges are found for each input."""
    from onnxruntime.quantization import quantize_dynamic

    # Seven-bit weights: with eight, sums overflow on x86 processors that lack VNNI.
    quantize_dynamic(model, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
