"""Exports PyTorch modules as standard ONNX."""

import onnx
import torch
from torch import Tensor, nn

from kinelens.manifest import Tensor as TensorSpec

OPSET = 20


def to_onnx(
    module: nn.Module, item: Tensor, input_name: str, output_name: str, *, batched: bool
) -> onnx.ModelProto:
    """`item` is one input with no batch axis. The graph takes any batch if `batched`, otherwise one item."""
    program = torch.onnx.export(
        module.eval(),
        (torch.stack([item, item]) if batched else item[None],),
        input_names=[input_name],
        output_names=[output_name],
        dynamic_shapes=({0: "batch"},) if batched else None,
        opset_version=OPSET,
        verbose=False,
    )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter notes each node's Python stack, which would put this machine's paths into the bundle.
    for node in model.graph.node:
        del node.metadata_props[:]
    return model


def spec_of(item: Tensor) -> TensorSpec:
    return TensorSpec(item.numpy().dtype.name, list(item.shape))  # type: ignore[arg-type]
