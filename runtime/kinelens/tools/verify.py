"""`kinelens verify`: each installed back end against the PyTorch outputs that a bundle holds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kinelens.backends import EXTRAS, Request, is_installed
from kinelens.bundle import Bundle
from kinelens.choice import choices, for_detector
from kinelens.defaults import DETECTOR
from kinelens.errors import BackendError
from kinelens.parts import parts_at
from kinelens.trial import Trial, allowed_loss


@dataclass(frozen=True)
class Comparison:
    backend: str
    device: str
    network: str
    precision: str
    loss: float | None
    allowed: float
    error: str | None

    @property
    def passed(self) -> bool:
        return self.loss is not None and self.loss <= self.allowed


def compare(bundle: Bundle, request: Request) -> Iterator[Comparison]:
    for file in bundle.manifest.files():
        bundle.path_of(file)
    for task, own in (parts := bundle.by_task()).items():
        for row in _compare(own, request):
            yield replace(row, network=f"{task}: {row.network}") if len(parts) > 1 else row


def _compare(bundle: Bundle, request: Request) -> Iterator[Comparison]:
    done, ways = set(), choices(bundle, request)
    if DETECTOR in bundle.manifest.tasks:
        ways += choices(*for_detector(bundle, request))
    for choice in ways:
        backend = choice.backend
        for part, precision in parts_at(bundle, backend, choice.precision):
            if (subject := (backend.name, backend.device.name, part.name, precision)) in done:
                continue
            done.add(subject)
            loss, error = None, None
            try:
                loss = min(Trial(bundle, part, backend, precision).loss(), 1e30)  # JSON has no infinity
            except BackendError as failure:
                error = str(failure)
            yield Comparison(*subject, loss, allowed_loss(part, backend, precision), error)


def not_run(comparisons: list[Comparison]) -> list[str]:
    ran = {(row.backend, row.device.partition(":")[0]) for row in comparisons}
    return [
        f"{name} on {kind}{'' if is_installed(name, kind) else ' (not installed)'}"
        for kind, names in EXTRAS.items()
        for name in names
        if (name, kind) not in ran
    ]
