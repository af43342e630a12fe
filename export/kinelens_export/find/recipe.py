"""Builds the `find` bundle."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from kinelens.bundle import BundleWriter, write_bundle
from kinelens.defaults import LOCATE
from kinelens.encoder import POOLED
from kinelens.files import sha256_of
from kinelens.manifest import Encoder, Manifest, PhraseTask
from kinelens.tasks.locate.localizer import Localizer
from kinelens.tasks.locate.phrases import SUBJECTS, Background, prompt_for
from kinelens.text import Tokenizer
from kinelens.variants import FP16
from kinelens_export.checked_export import Stage, export_encoder
from kinelens_export.find import typical_photo
from kinelens_export.find.reference import HUB_NAME, ReferenceModel
from kinelens_export.find.vocabulary import KIND_OF, VOCABULARY
from kinelens_export.precision.dynamic_int8 import smooth
from kinelens_export.precision.variants import VariantMaker
from kinelens_export.sample_media import sample_pictures
from kinelens_export.siglip import MERGES, ImageTrunk, PoolingHead, TextTower
from kinelens_export.transformer import plan_merges

STEPS = 9
_RATE = 2.0


@torch.no_grad()
def export_find(folder: Path, weights: Path | None, announce: Callable[[str], None]) -> None:
    """Calls `announce` before each of its STEPS steps."""
    announce(f"Loading {weights or HUB_NAME}")
    reference = ReferenceModel(weights)
    tokenizer = Tokenizer(reference.tokenizer_path, reference.text_length)
    ids = torch.from_numpy(np.stack([tokenizer(prompt_for(phrase)) for phrase in VOCABULARY]))
    identity = sha256_of(reference.weights_path)[:12]
    image_id, text_id = f"siglip-{identity}-frames-{reference.image_size}", f"siglip-{identity}-text"

    with write_bundle(folder) as writer:
        image_graphs = export_encoder(writer, _image_stages(reference), announce)
        text_graphs = export_encoder(writer, [_text_stage(reference, ids)], announce)
        announce("Embedding the background phrases")
        arrays = writer.add_arrays("background.npz", vars(_background(reference, ids)))
        shutil.copyfile(reference.tokenizer_path, writer.folder / "tokenizer.model")
        encoders = {
            image_id: Encoder(HUB_NAME, "frames", "stretch-bicubic-rgb", image_graphs, tokenizer=None),
            text_id: Encoder(
                HUB_NAME, "text", "siglip-sentencepiece", text_graphs, writer.record("tokenizer.model")
            ),
        }
        for name, encoder in encoders.items():
            encoders[name] = _with_fp16(writer, encoder, announce)
        look_ahead = Localizer[None](1, _RATE).look_ahead
        task = PhraseTask(
            "phrases", image_id, text_id, {}, arrays, labels=[], rate=_RATE, look_ahead=look_ahead
        )
        writer.finish(Manifest.of(encoders, {LOCATE: task}))


def _with_fp16(writer: BundleWriter, encoder: Encoder, announce: Callable[[str], None]) -> Encoder:
    announce(f"Exporting {next(iter(encoder.graphs))} in fp16")
    variant = VariantMaker(writer.so_far(), encoder, [], _RATE).make(writer, FP16, lambda _: None)
    return encoder.with_variants([*encoder.trunk.variants, variant])


def _image_stages(reference: ReferenceModel) -> Sequence[Stage]:
    pictures = sample_pictures(reference.image_size)
    check, calibration = torch.from_numpy(np.stack(pictures[::2])), torch.from_numpy(np.stack(pictures[1::2]))
    maps, embeddings = reference.see(pictures[::2])

    def fast_trunk() -> nn.Module:
        trunk = ImageTrunk(reference.model)
        plan_merges(trunk, MERGES)
        smooth(trunk, calibration)
        return trunk

    trunks: dict[str, Callable[[], nn.Module]] = {
        "fp32": lambda: ImageTrunk(reference.model),
        "int8": fast_trunk,
    }
    return [
        Stage("image_trunk", "pixels", check, "features", maps, trunks),
        Stage(
            "image_head", "features", maps, POOLED, embeddings, {"fp32": lambda: PoolingHead(reference.model)}
        ),
    ]


def _text_stage(reference: ReferenceModel, ids: Tensor) -> Stage:
    check, calibration = ids[::16], ids[8::16]

    def small_tower() -> nn.Module:
        tower = TextTower(reference.model)
        smooth(tower, calibration)
        tower.words.half()
        return tower

    towers: dict[str, Callable[[], nn.Module]] = {
        "fp32": lambda: TextTower(reference.model),
        "int8": small_tower,
    }
    return Stage("text_tower", "ids", check, POOLED, reference.read(check), towers)


def _background(reference: ReferenceModel, ids: Tensor) -> Background:
    vocabulary = torch.cat([reference.read(batch) for batch in ids.split(16)]).numpy()
    return Background(
        vocabulary=vocabulary,
        kinds=np.array(list(KIND_OF.values())),
        subjects=vocabulary[[VOCABULARY.index(subject) for subject in SUBJECTS]],
        typical_photo=np.load(typical_photo.STORED),
        logit_scale=reference.model.logit_scale.exp().squeeze().numpy(),
    )
