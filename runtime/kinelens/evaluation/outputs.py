"""Saves an evaluation in the format that a file's suffix names."""

import json
from collections.abc import Sequence
from pathlib import Path

from kinelens.errors import UsageError
from kinelens.evaluation.locate.figures import Evaluation
from kinelens.evaluation.locate.tables import to_csv
from kinelens.evaluation.summary import ImageEvaluation
from kinelens.files import write_atomically
from kinelens.outputs import REPORT_SUFFIXES, check_writable
from kinelens.report.evaluation import to_html

_SUFFIXES = (".json", ".csv", *REPORT_SUFFIXES)


def check_evaluation_destination(path: Path, inputs: Sequence[Path]) -> None:
    """Finds what would stop `save`, so that callers can refuse before the slow work."""
    if path.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"Cannot tell the format of {path}. End its name with .json, .csv or .html.")
    check_writable(path, inputs)


def save(evaluation: Evaluation | ImageEvaluation, path: Path) -> None:
    check_evaluation_destination(path, evaluation.inputs)
    if (suffix := path.suffix.lower()) == ".json":
        content = json.dumps(evaluation.to_dict()) + "\n"
    elif isinstance(evaluation, ImageEvaluation):
        content = evaluation.to_csv() if suffix == ".csv" else evaluation.to_html()
    else:
        content = to_csv(evaluation) if suffix == ".csv" else to_html(evaluation)
    write_atomically(path, content)
