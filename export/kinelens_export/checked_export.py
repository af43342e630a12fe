"""Exports an encoder's graphs, runs them as a device would, and refuses any that drift from PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
from torch import Tensor, nn

from kinelens.backends import select_backend
from kinelens.bundle import Bundle, BundleWriter
from kinelens.encoder import LoadedEncoder
from kinelens.errors import BundleError
from kinelens.manifest import FORMAT_VERSION, Graph, Manifest, Variant
from kinelens_export.graphs import spec_of, to_onnx
from kinelens_export.int8 import quantise

# The most that 1 - cosine may reach, on average and for any one input.
LOSS_BUDGETS = {"fp32": (1e-4, 1e-4), "int8": (0.04, 0.08)}
_BACKENDS = {"fp32": ["onnxruntime", "openvino", "tensorrt"], "int8": ["onnxruntime"]}


@dataclass(frozen=True)
class Stage:
    """One graph, with inputs to check it on and PyTorch's outputs for them."""

    name: str
    input_name: str
    inputs: Tensor
    output_name: str
    outputs: Tensor
    builders: dict[str, Callable[[], nn.Module]]  # by precision; built one at a time to bound memory


def export_encoder(
    writer: BundleWriter, stages: Sequence[Stage], announce: Callable[[str], None]
) -> dict[str, Graph]:
    graphs = {stage.name: _export_stage(writer, stage, announce) for stage in stages}
    losses = {
        precision: _measure_loss(writer, list(graphs.values()), stages, precision)
        for precision in stages[0].builders
    }
    return {
        name: replace(graph, variants=[replace(v, loss=losses[v.precision]) for v in graph.variants])
        for name, graph in graphs.items()
    }


def _export_stage(writer: BundleWriter, stage: Stage, announce: Callable[[str], None]) -> Graph:
    variants = []
    for precision, build in stage.builders.items():
        announce(f"Exporting {stage.name} in {precision}")
        path = writer.folder / f"{stage.name}.{precision}.onnx"
        # Int8 ranges span the whole input, so in a batch one frame's result would depend on the others.
        model = to_onnx(
            build(), stage.inputs[0], stage.input_name, stage.output_name, batched=precision != "int8"
        )
        if precision == "int8":
            quantise(model, path)
        else:
            onnx.save(model, path)
        variants.append(Variant(precision, writer.record(path.name), _BACKENDS[precision], loss=1.0))
    example = {stage.input_name: stage.inputs[:1].numpy(), stage.output_name: stage.outputs[:1].numpy()}
    return Graph(
        inputs={stage.input_name: spec_of(stage.inputs[0])},
        outputs={stage.output_name: spec_of(stage.outputs[0])},
        variants=variants,
        reference=writer.add_arrays(f"{stage.name}.reference.npz", example),
    )


def _measure_loss(
    writer: BundleWriter, graphs: list[Graph], stages: Sequence[Stage], precision: str
) -> float:
    unfinished = Bundle(writer.folder, Manifest(FORMAT_VERSION, {}, {}))
    encoder = LoadedEncoder(unfinished, graphs, select_backend(), precision)
    embeddings = np.stack([encoder.embed(item) for item in stages[0].inputs.numpy()])
    # Half the squared distance is 1 - cosine for unit vectors, and also shows a wrong length.
    losses = np.square(embeddings - stages[-1].outputs.numpy()).sum(axis=1) / 2
    mean_budget, worst_budget = LOSS_BUDGETS[precision]
    if not (losses.mean() <= mean_budget and losses.max() <= worst_budget):
        raise BundleError(
            f"{stages[0].name} in {precision} drifts from PyTorch: 1 - cosine is {losses.mean():.2g} "
            f"on average and {losses.max():.2g} at worst; {mean_budget:g} and {worst_budget:g} are allowed. "
            "No bundle was written. Upgrade torch, onnxscript and onnxruntime, and try again."
        )
    return float(losses.mean())
