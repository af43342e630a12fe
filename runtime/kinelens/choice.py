"""Settles `auto`: times each back end and precision that is accurate here, and remembers the fastest."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kinelens.backends import Request, usable_backends
from kinelens.backends.base import Backend
from kinelens.backends.cpu import CpuDevice
from kinelens.backends.engine_builder import MissingEngineError
from kinelens.backends.sharing import SharingBackend
from kinelens.bundle import Bundle
from kinelens.cache import remembered
from kinelens.defaults import DETECTOR
from kinelens.errors import BackendError
from kinelens.machine import cpu_features, free_memory
from kinelens.manifest import TrainedTask, encoders_of
from kinelens.network import variant_for
from kinelens.parts import main_parts, precisions_of, task_of
from kinelens.progress import say
from kinelens.trial import Trial
from kinelens.variants import is_dynamic_int8

_LEAST_ROUNDS, _MOST_ROUNDS, _MOST_SECONDS = 3, 12, 1.0
# A lead this large is not noise, so the race may stop early.
_CLEAR_LEAD = 1.5
# A smaller gain is, and then the earlier choice stands: that keeps like machines choosing alike.
_WORTHWHILE = 0.97
# In bytes of graphs.
_SLOW_TO_TIME = 200_000_000
_LARGE_IN_INT8 = 10_000_000
_COPIES_WHILE_LOADING = 4


@dataclass(frozen=True)
class Choice:
    backend: Backend
    precision: str

    def __str__(self) -> str:
        return f"{self.backend.name} {self.precision} on {self.backend.device.name}"


def choices(bundle: Bundle, request: Request) -> list[Choice]:
    """Every way to run the bundle that fits the request. Never none."""
    offered = [Choice(b, p) for b in usable_backends(request) for p in precisions_of(bundle, b)]
    if fitting := [choice for choice in offered if request.precision in ("auto", choice.precision)]:
        return fitting
    if offered:
        raise BackendError(
            f"The bundle has no {request.precision!r} variant that runs here; it offers: "
            f"{', '.join(map(str, offered))}. `kinelens export` makes variants."
        )
    variants = main_parts(bundle, CpuDevice())[0].graphs[0].variants
    held = "; ".join(f"{variant.precision} for {' or '.join(variant.backends)}" for variant in variants)
    raise BackendError(
        f"No variant of the bundle suits this device and back end. It holds: {held}. Use such a back end "
        "(fp16 needs a GPU), or export it again with fp32."
    )


def choose(bundle: Bundle, request: Request) -> Choice:
    fitting = choices(bundle, request)
    # A GPU that has a back end is used, or it is an error.
    rivals = {str(c): c for c in fitting if c.backend.device.name == fitting[0].backend.device.name}
    if len(rivals) == 1:
        return fitting[0]
    device = fitting[0].backend.device
    question = [
        [(name, rival.backend.describe()) for name, rival in rivals.items()],
        [v.file.sha256 for part in main_parts(bundle, device) for g in part.graphs for v in g.variants],
        [cpu_features(), device.lanes, request.build or str(request.engines), _tolerance(bundle)],
    ]

    def race() -> str:
        winner = _fastest(bundle, list(rivals.values()))
        rivals[str(winner)] = winner
        return str(winner)

    return rivals[remembered(question, rivals, race)]


def for_each_task(bundle: Bundle, first: Choice, request: Request) -> dict[str, Choice]:
    """The first task has its choice already, and each other one makes its own."""
    (name, _), *others = bundle.by_task().items()
    if not others:
        return {name: first}
    users = Counter(encoder for task in bundle.manifest.tasks.values() for encoder in encoders_of(task))
    graphs = (
        g
        for encoder, count in users.items()
        if count > 1
        for g in bundle.manifest.encoders[encoder].graphs.values()
    )
    shared, backends = (
        {variant.file.sha256 for graph in graphs for variant in graph.variants},
        dict[str, Backend](),
    )
    chosen = {name: first, **{task: choose(own, request) for task, own in others}}
    return {
        task: replace(own, backend=backends.setdefault(own.backend.name, SharingBackend(own.backend, shared)))
        for task, own in chosen.items()
    }


def for_detector(bundle: Bundle, request: Request) -> tuple[Bundle, Request]:
    """A detector makes its own choice, and a free one if it lacks the precision that was asked for."""
    detector, any_precision = bundle.only(DETECTOR), replace(request, precision="auto")
    offered = {choice.precision for choice in choices(detector, any_precision)}
    return detector, request if request.precision in offered else any_precision


def _fastest(bundle: Bundle, rivals: Sequence[Choice]) -> Choice:
    """Only two are ever in memory: the best so far, and its challenger. On a CPU the winner stays loaded."""
    best: tuple[Choice, list[Trial]] | None = None
    failures: list[str] = []
    beaten: set[str] = set()
    if sum(_size(bundle, own) for own in rivals) > _SLOW_TO_TIME and not _is_unbeatable(bundle, rivals[0]):
        say("Timing the back ends and precisions. This happens once on a machine.")
    for rival in rivals:
        backend = rival.backend
        if best is not None and _COPIES_WHILE_LOADING * _size(bundle, rival) > free_memory():
            continue
        # It never beats bf16, nor anything on a GPU, where its engine would take minutes to build.
        if rival.precision == "fp32" and backend.name in beaten:
            continue
        if backend.device.is_host:
            rival = replace(rival, backend=SharingBackend(backend, ()))
        try:
            trials = _accurate_trials(bundle, rival)
        except BackendError as error:
            failures.append(str(error))
            if not (backend.device.is_host or isinstance(error, _DriftError | MissingEngineError)):
                raise
            continue
        if rival.precision == "bf16" or not backend.device.is_host:
            beaten.add(backend.name)
        if best is None or _is_faster(trials, best[1]):
            best = rival, trials
        if _is_unbeatable(bundle, rival):
            break
        del trials, rival
    if best is None:
        raise BackendError("\n".join(dict.fromkeys(failures)))
    return best[0]


def _is_unbeatable(bundle: Bundle, choice: Choice) -> bool:
    """A large transformer is all matrix products, and VNNI does those twice as fast as any float.

    Its rivals would take seconds to load, and several times the memory.
    """
    features = set(cpu_features())
    if choice.precision != "int8" or "amx_bf16" in features or not features & {"avx512_vnni", "avx_vnni"}:
        return False
    variant = variant_for(
        main_parts(bundle, choice.backend.device)[0].graphs[0], choice.backend.family, "int8"
    )
    return variant is not None and is_dynamic_int8(variant) and _size(bundle, choice) > _LARGE_IN_INT8


def _tolerance(bundle: Bundle) -> float:
    task = task_of(bundle)
    return (task.learned.tolerance or 0) if isinstance(task, TrainedTask) else math.inf


def _size(bundle: Bundle, choice: Choice) -> int:
    parts = main_parts(bundle, choice.backend.device)
    sources = [source for part in parts for source in part.sources(bundle, choice.backend, choice.precision)]
    paths = (bundle.folder / source.variant.file.name for source in sources)
    return sum(path.stat().st_size for path in paths if path.exists())


class _DriftError(BackendError):
    pass


def _accurate_trials(bundle: Bundle, choice: Choice) -> list[Trial]:
    parts = main_parts(bundle, choice.backend.device)
    trials = [Trial(bundle, part, choice.backend, choice.precision) for part in parts]
    allowed = trials[0].budget
    # Export holds each variant to the model's own tolerance, but bf16 is no variant.
    if choice.precision == "bf16":
        allowed = min(allowed, _tolerance(bundle))
    for trial in trials:
        if (loss := trial.loss()) > allowed:
            raise _DriftError(f"{choice} drifts from PyTorch by {loss:.2g}, where {allowed:.2g} is allowed.")
    return trials


def _is_faster(challenger: Sequence[Trial], champion: Sequence[Trial]) -> bool:
    """They take turns, and each is judged by its best time, so that a busy spell hurts neither."""
    times: list[tuple[float, ...]] = []
    start = time.perf_counter()
    while True:
        times.append(tuple(sum(trial.seconds() for trial in side) for side in (challenger, champion)))
        new, old = map(min, zip(*times, strict=True))
        settled = max(new / old, old / new) > _CLEAR_LEAD or time.perf_counter() - start > _MOST_SECONDS
        if len(times) >= (_LEAST_ROUNDS if settled else _MOST_ROUNDS):
            return bool(new < _WORTHWHILE * old)
