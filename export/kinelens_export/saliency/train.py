"""`kinelens train saliency`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from kinelens.backends import reference_backend
from kinelens.cache import cache_folder, digest
from kinelens.defaults import ENCODER, MIN_SCORE
from kinelens.formats import counted
from kinelens.training import Training, TrainingOptions
from kinelens_export.checkpoints import FORMAT_VERSION, check_replaceable
from kinelens_export.encoder_export import loaded_encoder
from kinelens_export.image_encoders import load_encoder
from kinelens_export.map_encoder import SHARED_SIZE, exported_maps
from kinelens_export.quiet import borrowed_torch
from kinelens_export.saliency.checkpoint import Checkpoint, Config, build_network
from kinelens_export.saliency.course import prepare_course
from kinelens_export.saliency.paper import Deep
from kinelens_export.saliency.readout import Readout
from kinelens_export.saliency.recipes import EuclideanRecipe, ReadoutRecipe
from kinelens_export.training_loop import Recipe, choose_device, descend


def train_saliency(data: Path, output: Path, options: TrainingOptions) -> Training:
    check_replaceable(output)
    arch, backend = options.arch, reference_backend(options.threads)
    assert arch != "paper"
    with borrowed_torch(options.threads), ThreadPoolExecutor(backend.device.lanes) as pool:
        device, course = choose_device(options.device), prepare_course(data, options)
        source = options.encoder or (ENCODER if arch == "modern" else None)
        given = load_encoder(str(source), options.image_size, lambda _: SHARED_SIZE) if source else None
        encoder = given if arch == "modern" else None
        torch.default_generator.manual_seed(options.seed)
        network = build_network(arch, encoder)
        if isinstance(network, Readout):
            assert encoder is not None
            bundle = exported_maps(encoder, options.report)
            encode = backend.device.step("encoder", loaded_encoder(bundle, backend, "fp32"))
            recipe: Recipe = ReadoutRecipe(network, course, encode, encoder.spec.size, pool)
        else:
            if isinstance(network, Deep) and given is not None:
                network.start_from(given)
            recipe = EuclideanRecipe(network, course, device, pool)
        recipe.updates = options.updates or recipe.updates
        options.report(f"Training on {counted(len(course), 'image')}")
        if isinstance(network, Deep) and device.type == "cpu":
            options.report(
                f"On a CPU, each of the {recipe.updates:,} updates takes seconds. A GPU is far faster."
            )
        key = [course.identity, arch, given and given.identity(), recipe.updates, options.seed]
        state = cache_folder("training") / f"saliency-{digest(key)}"
        descend(recipe, state, options)
        config = Config(FORMAT_VERSION, "saliency", arch, encoder.spec if encoder else None, course.contents)
        Checkpoint(config, network, encoder).save(output)
    state.unlink(missing_ok=True)
    return Training(output, [], MIN_SCORE, None, course.skipped)
