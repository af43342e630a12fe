"""Writes new bundles from the parts of an existing one. Only making a new variant needs the export extra."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kinelens.backends import reference_backend
from kinelens.builtin import missing_for_export
from kinelens.bundle import Bundle, BundleWriter, write_bundle
from kinelens.defaults import IMAGE_FPS, LOCATE
from kinelens.errors import BackendError, BundleError, UsageError
from kinelens.files import PathLike, is_same
from kinelens.manifest import DetectorTask, Encoder, Manifest, Task, TrainedTask, encoders_of
from kinelens.precision import OverBudgetError
from kinelens.progress import say
from kinelens.tasks.locate.reader import PhraseReader
from kinelens.variants import Kind, Selection, is_dynamic_int8, kinds_of


@dataclass(frozen=True)
class Order:
    """What a new bundle is to hold, and where."""

    folder: Path
    selection: Selection
    calibration: Sequence[Path]
    """Videos or images that the user named."""
    report: Callable[[str], None]
    detector: PathLike | None = None
    detector_size: int | None = None

    @property
    def names_int8(self) -> bool:
        return "int8" in (self.selection.precisions or ())

    @property
    def encoder_precision(self) -> str:
        """A transformer's int8 for CPUs is made in PyTorch, and every other variant from the fp32 graph."""
        return "int8" if self.names_int8 and self.selection.device != "cuda" else "fp32"


def phrase_reader(source: Bundle, order: Order) -> PhraseReader:
    """For a new bundle's labels. `source` has SigLIP's two towers."""
    check_distinct(source.folder, order.folder)
    reader = PhraseReader(source, reference_backend(), "int8")
    order.report("Reading the labels")
    return reader


def bake(source: Bundle, labels: list[str], order: Order) -> None:
    """A bundle for these labels alone, without the text tower."""
    reader = phrase_reader(source, order)
    task, probes = reader.task, reader.probes(labels)
    del reader
    with write_bundle(order.folder) as writer:
        arrays = writer.add_arrays("phrases.npz", vars(probes))
        baked = replace(task, text_encoder=None, labels=labels, arrays=arrays)
        finish(writer, {LOCATE: baked}, [source], order)


def copy_bundle(sources: Sequence[Bundle], order: Order) -> None:
    """One bundle with the tasks of them all."""
    for source in sources:
        check_distinct(source.folder, order.folder)
    with write_bundle(order.folder) as writer:
        finish(writer, {}, sources, order)


def check_distinct(source: Path, folder: Path) -> None:
    if is_same(folder, source):
        raise BundleError(f"{folder} is a model being read. Choose another name for the output.")


def finish(
    writer: BundleWriter,
    tasks: dict[str, Task],
    sources: Sequence[Bundle],
    order: Order,
    also: Sequence[Kind] = (),
    usual_media: Sequence[Path] = (),
) -> None:
    """Writes `tasks`, and those of `sources` that they do not replace, with the encoders in `sources`.

    It keeps or makes each encoder's variants. By default: those that it has, and `also`.
    """
    holders = {name: source for source in sources for name in source.manifest.encoders}
    tasks = {name: task for source in sources for name, task in source.manifest.tasks.items()} | tasks
    lower = [precision for precision in order.selection.precisions or () if precision != "fp32"]
    if not holders and (lower or order.calibration):
        lacks = f"{lower[0]!r} variant" if lower else "encoder to calibrate"
        raise BackendError(f"A model of features has no {lacks}; it offers: fp32.")
    encoders = {
        name: _with_variants(writer, holders[name], name, task, order, also, order.calibration or usual_media)
        for task in tasks.values()
        for name in encoders_of(task)
    }
    writer.finish(Manifest.of(encoders, tasks), copy_from=sources)


def _with_variants(
    writer: BundleWriter,
    source: Bundle,
    name: str,
    task: Task,
    order: Order,
    also: Sequence[Kind],
    media: Sequence[Path],
) -> Encoder:
    encoder = source.manifest.encoders[name]
    held = {kind: variant for variant in encoder.trunk.variants for kind in kinds_of(variant)}
    wanted = order.selection.kinds({*held, *also})
    if missing := _to_make(encoder, wanted, order):
        from kinelens_export.precision.variants import VariantMaker

        rate = IMAGE_FPS if isinstance(task, DetectorTask) else task.rate
        tolerance = task.learned.tolerance if isinstance(task, TrainedTask) else None
        for_int8 = any(kind.precision == "int8" for kind in missing)
        maker = VariantMaker(source, encoder, media, rate, tolerance, for_int8=for_int8)
        held = {kind: variant for kind, variant in held.items() if kind not in missing}
        refusals: dict[Kind, OverBudgetError] = {}
        for kind in missing:
            try:
                held[kind] = maker.make(writer, kind, order.report)
            except OverBudgetError as refusal:
                refusals[kind] = refusal
        _check_served(refusals, [kind for kind in wanted if kind in held], order)
    return encoder.with_variants(list({held[k].file: held[k] for k in wanted if k in held}.values()))


def _check_served(refusals: Mapping[Kind, OverBudgetError], made: Sequence[Kind], order: Order) -> None:
    """A variant may be left out, unless that leaves none of a precision that was named."""
    for kind, refusal in refusals.items():
        if not made or (order.selection.precisions and kind.precision not in (k.precision for k in made)):
            raise refusal
    for refusal in refusals.values():
        say(f"Left out: {refusal.reason}.")


def _to_make(encoder: Encoder, wanted: Sequence[Kind], order: Order) -> list[Kind]:
    variants = encoder.trunk.variants
    held = {kind for variant in variants for kind in kinds_of(variant)}
    fixed = held
    if order.calibration and encoder.input_kind != "text":
        fixed = {k for v in variants if v.precision == "fp32" or is_dynamic_int8(v) for k in kinds_of(v)}
        if fixed.issuperset(wanted):
            raise UsageError(
                "None of these variants is calibrated. Leave out --calibrate, or ask for int8 or fp16."
            )
    missing = [kind for kind in wanted if kind not in fixed]
    offered = {kind.precision for kind in held if order.selection.device in (None, kind.device)}
    obstacle = None
    if Kind("fp32", "cpu") not in held:
        obstacle = "a model that still has its fp32 variant"
    elif package := missing_for_export():
        obstacle = f'{package}: in the kinelens folder, run `pip install ".[export]"`'
    if obstacle is None or (wanted and not missing):
        return missing
    if order.calibration or not wanted or not offered.issuperset(kind.precision for kind in missing):
        named = next((kind.precision for kind in missing), order.selection.device)
        raise BackendError(
            f"The model has no {named!r} variant as asked; "
            f"it offers: {', '.join(sorted(offered)) or 'none'}. "
            f"Making one needs {obstacle}."
        )
    say(f"Left out: {', '.join(map(str, missing))}. Making that needs {obstacle}.")
    return []
