"""The public data sets that localizers are trained and scored on."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks import places
from benchmarks.models import trained
from benchmarks.places import DATA


@dataclass(frozen=True)
class DataSet:
    folder: Path
    tious: tuple[float, ...] = (0.3, 0.4, 0.5, 0.6, 0.7)


SALADS, GTEA, FIR = "50 Salads", "GTEA", "FIR overhead"
DATA_SETS = {
    SALADS: DataSet(DATA / "50salads-features" / "fold2"),
    GTEA: DataSet(DATA / "gtea-features" / "fold2"),
    # Its labels are a second or two off.
    FIR: DataSet(DATA / "fir-overhead", (0.1, 0.2, 0.3, 0.4, 0.5)),
}
SCRATCH = places.SCRATCH / "locate"


def default_localizer(name: str) -> Path:
    return trained("locate", f"{name.split()[0].lower()} default", DATA_SETS[name].folder)


def checkpoint_of(name: str, variant: str = "default", seed: int = 0) -> Path:
    return SCRATCH / f"{name}, {variant}, {seed}"


def bundle_of(checkpoint: Path) -> Path:
    return checkpoint.with_name(f"{checkpoint.name}.kinelens")
