"""From the checkpoint of a model of events to a bundle."""

from pathlib import Path

from kinelens.baking import Order, finish
from kinelens.bundle import write_bundle
from kinelens.defaults import EVENTS, IMAGE_FPS
from kinelens.manifest import EventsTask
from kinelens.variants import FP16
from kinelens_export.encoder_export import only_encoder
from kinelens_export.events.checkpoint import Checkpoint
from kinelens_export.events.encoders import exported_stream
from kinelens_export.footage import images_to_calibrate_on
from kinelens_export.quiet import borrowed_torch


def export_checkpoint(source: Path, order: Order) -> None:
    with borrowed_torch():
        checkpoint = Checkpoint.open(source)
        config = checkpoint.config
        bundles = {
            role: exported_stream(role, encoder, "local" in config.scenario, order.report)
            for role, encoder in checkpoint.encoders.items()
        }
        encoders = {role: only_encoder(bundle) for role, bundle in bundles.items()}
        has_int8 = all(any(v.precision == "int8" for v in e.trunk.variants) for _, e in encoders.values())
        images = images_to_calibrate_on(config.images, order, needed=not has_int8)
        order.report("Exporting the classifier")
        with write_bundle(order.folder) as writer:
            graphs = checkpoint.head.export(writer, {role: own for role, (_, own) in encoders.items()})
            streams = {role: name for role, (name, _) in encoders.items()}
            task = EventsTask("object-scene", streams, graphs, config.labels, 0, IMAGE_FPS, config.images)
            finish(writer, {EVENTS: task}, list(bundles.values()), order, [FP16], images)
