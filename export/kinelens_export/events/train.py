"""`kinelens train events`."""

from pathlib import Path

import torch
from torch import nn

from kinelens.defaults import MIN_SCORE
from kinelens.formats import counted
from kinelens.training import Training, TrainingOptions
from kinelens_export.checkpoints import FORMAT_VERSION, check_replaceable
from kinelens_export.events.checkpoint import Checkpoint, Config
from kinelens_export.events.course import Course, prepare_course
from kinelens_export.events.encoders import load_streams
from kinelens_export.events.fitting import fit_head
from kinelens_export.events.streams import Stream
from kinelens_export.events.words import prompts_for
from kinelens_export.image_encoders import map_shapes
from kinelens_export.names import read_names
from kinelens_export.quiet import borrowed_torch


def train_events(data: Path, output: Path, options: TrainingOptions) -> Training:
    check_replaceable(output)
    (scenario, fusion), report = options.events_method, options.report
    with borrowed_torch(options.threads):
        course = prepare_course(data, options)
        report(f"{counted(len(course.paths), 'image')} of {counted(len(course.labels), 'event')}")
        streams, states = prepare_streams(course, options)
        report("Fitting the classifier")
        with torch.no_grad():
            head, score = fit_head(streams, course, scenario, fusion, report)
        if score is not None:
            report(f"mAP on held-out images: {100 * score:.1f}")
        kept = {s.role: s.encoder for s in streams if any(term.role == s.role for term in head.terms)}
        specs, seen = {role: own.spec for role, own in kept.items()}, list(dict.fromkeys(course.contents))
        config = Config(
            FORMAT_VERSION, "events", scenario, course.labels, specs, head.terms, head.mixes, seen
        )
        Checkpoint(config, head, kept).save(output)
    for state in states:
        state.unlink(missing_ok=True)
    return Training(output, course.labels, MIN_SCORE, score, course.skipped)


def prepare_streams(course: Course, options: TrainingOptions) -> tuple[list[Stream], list[Path]]:
    """The slowest first; and the files that fine-tuning would resume from."""
    (scenario, fusion), streams = options.events_method, list[Stream]()
    for role, (source, encoder) in load_streams(options).items():
        if "local" in scenario:
            map_shapes(encoder, encoder.spec.size, encoder.spec.size, 1)
        streams.append(stream := Stream(role, encoder))
        if encoder.spec.library == "siglip" and fusion == "learned" and scenario != "local":
            names = read_names(source, list(map(prompts_for, course.labels)))
            stream.names = (
                None if names is None else nn.functional.pad(torch.from_numpy(names).T, (0, 0, 0, 1))
            )
    states = [stream.tune(course, options) for stream in streams if scenario != "frozen"]
    for stream in streams:
        stream.describe(course, "local" in scenario, options)
    return sorted(streams, key=lambda stream: -sum(p.numel() for p in stream.encoder.parameters())), states
