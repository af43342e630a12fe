"""Exports a training encoder once, into the cache. Training extracts features with what will be deployed."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from kinelens.backends.base import Backend
from kinelens.bundle import Bundle, BundleWriter, write_bundle
from kinelens.cache import cache_folder
from kinelens.defaults import InputKind, views_of
from kinelens.encoder import POOLED
from kinelens.errors import BundleError
from kinelens.manifest import FORMAT_VERSION, Encoder, Manifest
from kinelens.media.change import difference
from kinelens.media.scaling import Picture
from kinelens.network import LoadedNetwork, Part
from kinelens_export.checked_export import Stage, export_encoder, export_network
from kinelens_export.image_encoders import ImageEncoder
from kinelens_export.precision.dynamic_int8 import smooth
from kinelens_export.sample_media import sample_pictures
from kinelens_export.siglip import ImageTrunk, PoolingHead
from kinelens_export.transformer import plan_merges

# Raise this when export's output changes.
_RECIPE = 2


Report = Callable[[str], None]


@torch.no_grad()
def exported_encoder(
    encoder: ImageEncoder,
    kind: InputKind,
    precision: str,
    report: Report,
    prefix: str = "",
    merges: Sequence[int] = (0,),
) -> Bundle:
    """A bundle that holds this encoder and no task. It has fp32 and, for SigLIP if asked, int8 for CPUs.

    `prefix` keeps its graphs' names apart from those of another encoder in the same bundle.
    """
    precision = precision if encoder.spec.library == "siglip" else "fp32"
    return exported_stages(
        encoder,
        kind,
        precision + "-merged" * any(merges),
        lambda: _stages(encoder, kind, precision, merges),
        report,
        prefix,
    )


def exported_stages(
    encoder: ImageEncoder,
    kind: InputKind,
    tag: str,
    stages: Callable[[], Sequence[Stage]],
    report: Report,
    prefix: str,
) -> Bundle:
    """`tag` tells this export from the same encoder's others."""
    encoder_id = f"{prefix}{encoder.spec.library}-{encoder.identity()}-{kind}-{encoder.spec.size}"

    def write(writer: BundleWriter) -> None:
        report(f"Exporting {encoder.spec.name}")
        graphs = export_encoder(writer, [replace(s, name=prefix + s.name) for s in stages()], lambda _: None)
        record = Encoder(encoder.spec.name, kind, "stretch-bicubic-rgb", graphs, tokenizer=None)
        writer.finish(Manifest(FORMAT_VERSION, {encoder_id: record}, {}))

    return cached_bundle(f"{encoder_id}-{tag}", write)


@torch.no_grad()
def exported_network(
    name: str,
    encoder: ImageEncoder,
    network: nn.Module,
    output_names: list[str],
    examples: Callable[[], Sequence[Picture]],
    report: Report,
) -> Bundle:
    """Likewise for a network around the encoder, which gives the pooled vector and then any maps."""
    spec = encoder.spec
    encoder_id = "-".join([name, spec.library, encoder.identity(), *output_names[1:], str(spec.size)])

    def write(writer: BundleWriter) -> None:
        report(f"Exporting {spec.name}")
        inputs = {"pixels": torch.from_numpy(np.stack(examples()))}
        graph = export_network(writer, name, network, inputs, output_names, slice(1))
        record = Encoder(spec.name, "frames", "crop-bilinear-rgb", {name: graph}, tokenizer=None)
        writer.finish(Manifest(FORMAT_VERSION, {encoder_id: record}, {}))

    return cached_bundle(encoder_id, write)


def only_encoder(bundle: Bundle) -> tuple[str, Encoder]:
    (pair,) = bundle.manifest.encoders.items()
    return pair


def loaded_encoder(bundle: Bundle, backend: Backend, precision: str | None = None) -> LoadedNetwork:
    """The bundle's only one, for a picture at a time. By default, in its fastest precision."""
    part = Part("encoder", list(only_encoder(bundle)[1].graphs.values()), 1)
    return LoadedNetwork(bundle, part, backend, precision or part.precisions(backend)[0])


def for_crops(bundle: Bundle) -> Bundle:
    """The same encoders and no task, to be fed with views of images and not with scaled frames."""
    encoders = {n: replace(e, preprocessing="crop-bilinear-rgb") for n, e in bundle.manifest.encoders.items()}
    return Bundle(bundle.folder, replace(bundle.manifest, encoders=encoders, tasks={}))


def cached_bundle(name: str, write: Callable[[BundleWriter], None]) -> Bundle:
    folder = cache_folder("encoders") / f"{name}-{_RECIPE}"
    try:
        cached = Bundle.open(folder)
        for file in cached.manifest.files():
            cached.path_of(file)
        return cached
    except BundleError:
        shutil.rmtree(folder, ignore_errors=True)
    with write_bundle(folder) as writer:
        write(writer)
    return Bundle.open(folder)


def _stages(encoder: ImageEncoder, kind: InputKind, precision: str, merges: Sequence[int]) -> list[Stage]:
    frames = sample_pictures(encoder.spec.size)
    views = {"frames": frames, "differences": list(map(difference, frames[1:], frames))}
    samples = torch.from_numpy(np.stack([picture for name in views_of(kind) for picture in views[name]]))
    check, calibration = samples[::4], samples[1::2]
    pooled = encoder(check)
    if encoder.spec.library == "timm":
        return [Stage("encoder", "pixels", check, POOLED, pooled, {"fp32": lambda: encoder})]

    def smoothed() -> nn.Module:
        trunk = ImageTrunk(encoder.as_siglip())
        plan_merges(trunk, merges)
        smooth(trunk, calibration)
        return trunk

    trunks: dict[str, Callable[[], nn.Module]] = {"fp32": lambda: ImageTrunk(encoder.as_siglip())}
    if precision == "int8":
        trunks["int8"] = smoothed
    maps: Tensor = ImageTrunk(encoder.as_siglip())(check)
    head: dict[str, Callable[[], nn.Module]] = {"fp32": lambda: PoolingHead(encoder.as_siglip())}
    return [
        Stage("image_trunk", "pixels", check, "features", maps, trunks),
        Stage("image_head", "features", maps, POOLED, pooled, head),
    ]
