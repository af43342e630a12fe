"""Exports a transformers object detector as a finder of people, once, into the cache."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from kinelens.baking import Order, check_distinct, finish
from kinelens.builtin import DETECTOR_WEIGHTS, open_bundle, own_weights
from kinelens.bundle import MANIFEST_NAME, Bundle, BundleWriter
from kinelens.defaults import DETECTOR, DETECTOR_NAME, DETECTOR_SIZE, PEOPLE
from kinelens.errors import BundleError, UsageError
from kinelens.files import PathLike
from kinelens.manifest import FORMAT_VERSION, DetectorTask, Encoder, Manifest
from kinelens.variants import FP16, Kind, Selection
from kinelens_export.checked_export import add_graph
from kinelens_export.checkpoints import weights_of
from kinelens_export.encoder_export import cached_bundle
from kinelens_export.graphs import to_onnx
from kinelens_export.image_encoders import Normaliser, check_size, loading
from kinelens_export.precision.probing import runner_of
from kinelens_export.quiet import borrowed_torch
from kinelens_export.sample_media import sample_pictures

# The default was trained to answer after each of its six decoder layers, and the last three add nothing here.
_DEFAULT_SETTINGS = {"decoder_layers": 3}
_SOFTMAX_THRESHOLD, _SIGMOID_THRESHOLD = 0.9, 0.5


class _PeopleOnly(nn.Module):
    """RGB bytes to each query's score as a person, and its box in fractions of the image."""

    def __init__(self, model: Any, processing: dict[str, Any], name: str) -> None:
        super().__init__()
        numbers = [int(n) for n, label in model.config.id2label.items() if label.lower() == "person"]
        if not numbers and model.config.num_labels > 1:
            raise UsageError(f"The detector {name} has no class called person. Choose one that does.")
        self.model, self.person = model, (numbers or [0])[0]
        normalises = processing.get("do_normalize", True)
        mean, std = (
            (processing["image_mean"], processing["image_std"]) if normalises else ([0.0] * 3, [1.0] * 3)
        )
        self.normalise, self.has_background = Normaliser(mean, std), False
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = self.model(pixel_values=self.normalise(pixels))
        self.has_background = output.logits.shape[-1] > self.model.config.num_labels
        scores = output.logits.softmax(dim=-1) if self.has_background else output.logits.sigmoid()
        centres, extents = output.pred_boxes.split(2, dim=-1)
        return scores[..., self.person], torch.cat([centres - extents / 2, centres + extents / 2], dim=-1)


def chosen_detector(source: PathLike | None, size: int | None, order: Order) -> list[Bundle]:
    """A bundle with only a detector, or none for "none". `source` is as in `kinelens.export`."""
    check_size(size, "detector")
    name = str(source or own_weights(DETECTOR_WEIGHTS) or DETECTOR_NAME)
    if name.lower() != "none" and name != PEOPLE and not (Path(name).expanduser() / MANIFEST_NAME).exists():
        with borrowed_torch(), torch.no_grad():
            return [_exported(name, size or DETECTOR_SIZE, order)]
    if size is not None:
        raise UsageError("--detector-size is for a transformers model. Leave it out, or name one.")
    if name.lower() == "none":
        return []
    if DETECTOR not in (bundle := open_bundle(name)).manifest.tasks:
        raise BundleError(f"The bundle {name} has no detector. Name one that has, or a transformers model.")
    check_distinct(bundle.folder, order.folder)
    return [bundle.only(DETECTOR)]


def _exported(source: str, size: int, order: Order) -> Bundle:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with loading(source, "detector") as folder:
        place, name = (str(folder), folder.resolve().name) if folder else (source, source)
        model = transformers.AutoModelForObjectDetection.from_pretrained(
            place,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            attn_implementation="eager",
            **_DEFAULT_SETTINGS if source == DETECTOR_NAME else {},
        )
        finder = _PeopleOnly(
            model, transformers.ImageProcessingMixin.get_image_processor_dict(place)[0], name
        )
    settings = repr([finder.person, finder.normalise.gain.tolist(), finder.normalise.offset.tolist()])
    encoder_id = f"detector-{hashlib.sha256(settings.encode() + weights_of(finder)).hexdigest()[:16]}-{size}"

    def write(writer: BundleWriter) -> None:
        order.report(f"Exporting the detector, {name}")
        pixels = {"pixels": torch.from_numpy(sample_pictures(size)[0][None])}
        found = dict(zip(("scores", "boxes"), finder(*pixels.values()), strict=True))
        trunk, rest = _split(to_onnx(finder, pixels, list(found), batched=False))
        values = runner_of(trunk)(pixels["pixels"].numpy())
        maps = {
            output.name: torch.from_numpy(v) for output, v in zip(trunk.graph.output, values, strict=True)
        }
        graphs = {"detector": add_graph(writer, "detector", trunk, pixels, maps)}
        encoders = {encoder_id: Encoder(name, "frames", "crop-bilinear-rgb", graphs, tokenizer=None)}
        threshold = _SOFTMAX_THRESHOLD if finder.has_background else _SIGMOID_THRESHOLD
        head = {"detections": add_graph(writer, "detections", rest, maps, found)}
        tasks = {DETECTOR: DetectorTask("detector", encoder_id, head, threshold)}
        whole = Bundle(writer.folder, Manifest(FORMAT_VERSION, encoders, {**tasks}))
        plain = replace(order, selection=Selection(None, None), calibration=[])
        finish(writer, {}, [whole], plain, also=[FP16, Kind("int8", "cpu")])

    return cached_bundle(encoder_id, write)


def _split(model: onnx.ModelProto) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """After the convolutions, which may run at any precision. The rest gives coordinates, in fp32."""
    nodes, seen, needed = model.graph.node, {"pixels"}, set[str]()
    for node in nodes:
        if not seen.isdisjoint(node.input):
            seen.update(node.output)
    for node in reversed(nodes):
        if node.op_type == "Conv" or not needed.isdisjoint(node.output):
            needed.update(node.input, node.output)
    later = (name for node in nodes if needed.isdisjoint(node.output) for name in node.input)
    cut = list(dict.fromkeys(name for name in later if name in seen and name in needed))
    if not cut:
        raise UsageError("This detector has no convolutions before its transformer. Choose another.")
    extractor = onnx.utils.Extractor(model)
    return extractor.extract_model(["pixels"], cut), extractor.extract_model(cut, ["scores", "boxes"])
