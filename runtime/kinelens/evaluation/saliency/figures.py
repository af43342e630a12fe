"""What `evaluate` returns for a model of saliency, and its tables."""

from dataclasses import dataclass, field
from pathlib import PurePath

from kinelens.evaluation.saliency.metrics import NAMES
from kinelens.evaluation.summary import ImageEvaluation
from kinelens.formats import Rows, counted, csv_lines, inert, printable

_WORST = 5


@dataclass(frozen=True)
class SaliencyEvaluation(ImageEvaluation):
    """Metrics go by the keys in `NAMES`. Without fixations there are only "cc", "sim" and "kl"."""

    metrics: dict[str, float]
    """The means over the images."""
    centre_prior: dict[str, float]
    by_image: dict[str, dict[str, float]] = field(repr=False)

    def to_csv(self) -> str:
        rows = {"mean": self.metrics, "centre prior": self.centre_prior, **self.by_image}
        return csv_lines(
            [["image", *NAMES], *([inert(name), *map(own.get, NAMES)] for name, own in rows.items())]
        )

    def _scope(self) -> list[str]:
        return [
            f"Scored {counted(self.images, 'image')}, subset {printable(self.subset)}, "
            "by the MIT benchmark's metrics",
            "KL is better when lower, and the others when higher",
        ]

    def _headlines(self) -> dict[str, str]:
        return {
            NAMES[key]: f"{self.metrics[key]:.3f}" for key in ("cc", "nss", "sauc") if key in self.metrics
        }

    def _tables(self) -> list[Rows]:
        def rows(title: str, named: list[tuple[str, dict[str, float]]]) -> Rows:
            cells = (
                [printable(n), *(f"{own[k]:.3f}" if k in own else "-" for k in self.metrics)]
                for n, own in named
            )
            return [[title, *(NAMES[key] for key in self.metrics)], *cells]

        worst = sorted(self.by_image.items(), key=lambda pair: pair[1]["cc"])[:_WORST]
        return [
            rows("", [("model", self.metrics), ("centre prior", self.centre_prior)]),
            rows("lowest CC", [(PurePath(name).name, own) for name, own in worst]),
        ]
