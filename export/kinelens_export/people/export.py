"""From the checkpoint of a model of people to a bundle."""

from pathlib import Path

import torch

from kinelens.baking import Order, finish
from kinelens.bundle import BundleWriter, write_bundle
from kinelens.defaults import IMAGE_FPS, PEOPLE
from kinelens.manifest import Graph, PeopleTask
from kinelens.tasks.people.networks import ENCODER, PART_ENCODERS, PYRAMID_ENCODER
from kinelens.tasks.people.pooling import GRID
from kinelens.tasks.people.pyramid import CANVAS, STRIDE
from kinelens.variants import FP16
from kinelens_export.checked_export import export_network
from kinelens_export.encoder_export import only_encoder
from kinelens_export.footage import images_to_calibrate_on
from kinelens_export.people.checkpoint import Checkpoint, Networks
from kinelens_export.people.detector import chosen_detector
from kinelens_export.quiet import borrowed_torch
from kinelens_export.vectors import noise


def export_checkpoint(source: Path, order: Order) -> None:
    with borrowed_torch(), torch.no_grad():
        checkpoint = Checkpoint.open(source)
        design = checkpoint.config.design
        images = images_to_calibrate_on(
            design.images, order, needed=checkpoint.config.encoder.library != "siglip"
        )
        detectors = chosen_detector(order.detector, order.detector_size, order)
        bundles = checkpoint.encoders.exported(design, order.encoder_precision, order.report)
        ids = {name: only_encoder(bundle)[0] for name, bundle in bundles.items()}
        order.report("Exporting the classifier")
        with write_bundle(order.folder) as writer:
            task = PeopleTask(
                "wholes-and-parts",
                ids[ENCODER],
                [ids[name] for name in PART_ENCODERS if name in ids],
                ids.get(PYRAMID_ENCODER),
                _graphs(writer, checkpoint.networks),
                writer.add_arrays("people.npz", checkpoint.networks.arrays()),
                IMAGE_FPS,
                design,
            )
            finish(writer, {PEOPLE: task}, [*bundles.values(), *detectors], order, [FP16], images)


def _graphs(writer: BundleWriter, networks: Networks) -> dict[str, Graph]:
    """Their reference inputs are noise, never the user's pictures."""
    graphs, first = {"people_classifier": networks.classifier.export(writer)}, slice(1)
    if networks.neck and networks.poselets:
        maps = {f"map{place}": noise(2, *shape) for place, shape in enumerate(networks.map_shapes)}
        graphs["neck"] = export_network(writer, "neck", networks.neck, maps, ["features"], first)
        inputs = {
            "grids": noise(2, GRID, GRID, networks.neck.mix.out_channels),
            "rois": torch.tensor([0, 0.2, 0.1, 0.7, 0.9]).repeat(2, networks.classifier.regions, 1),
        }
        graphs["poselets"] = export_network(
            writer, "poselets", networks.poselets, inputs, ["found", "presence"], first
        )
    if filters := networks.pyramid_poselets:
        cells = {"features": noise(2, CANVAS[0] // STRIDE, CANVAS[1] // STRIDE, filters.filters.in_channels)}
        graphs["pyramid_poselets"] = export_network(
            writer, "pyramid_poselets", filters, cells, ["margins"], first
        )
    return graphs
