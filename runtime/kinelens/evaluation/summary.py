"""What the evaluations of the image tasks share. Figures are fractions."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from kinelens.files import PathLike
from kinelens.formats import Rows, aligned
from kinelens.report.page import page, table, text


@dataclass(frozen=True)
class ImageEvaluation(ABC):
    subset: str
    images: int
    failures: list[str]
    notes: list[str]
    inputs: list[Path] = field(repr=False)

    @abstractmethod
    def to_csv(self) -> str: ...

    @abstractmethod
    def _scope(self) -> list[str]:
        """What was scored, and how."""

    @abstractmethod
    def _headlines(self) -> dict[str, str]: ...

    @abstractmethod
    def _tables(self) -> list[Rows]: ...

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "inputs"}

    def to_table(self) -> str:
        return (
            "\n\n".join("\n".join(lines) for lines in (self._scope(), *map(aligned, self._tables()))) + "\n"
        )

    def to_html(self) -> str:
        lines = {"summary": [" · ".join(self._scope())], "damage": self.failures, "note": self.notes}
        lead = "".join(f'<p class="{kind}">{text(line)}</p>' for kind, own in lines.items() for line in own)
        lead += "".join(
            f'<p class="headline"><small>{k}</small>{v}</p>' for k, v in self._headlines().items()
        )
        return page("Evaluation", f"<section><h1>Evaluation</h1>{lead}{self._figures()}</section>")

    def _figures(self) -> str:
        return "".join(map(table, self._tables()))

    def save(self, path: PathLike) -> None:
        """Writes .json, .csv or an .html report, by the file's suffix."""
        from kinelens.evaluation.outputs import save

        save(self, Path(path))
