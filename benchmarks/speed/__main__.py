"""python -m benchmarks.speed: measures, then writes the figures, the docs' tables and the chart."""

import argparse
import compileall
import json
import os
from typing import Any

from benchmarks.models import record, recorded
from benchmarks.places import ROOT
from benchmarks.speed import latency, operators, publish, tasks
from benchmarks.speed.cases import INPUTS, SUBJECTS

_OPERATORS, _LATENCY = "operators", "latency"


def _rounded(figures: Any) -> Any:
    return json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.4g}"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    every = [*SUBJECTS, _OPERATORS, _LATENCY]
    parser.add_argument("--only", nargs="*", choices=every, default=every, help="the rest stays as recorded")
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    threads = arguments.threads
    for folder in ("runtime", "export", "benchmarks"):
        compileall.compile_dir(ROOT / folder, quiet=1)  # as installing a wheel does
    for name in arguments.only:
        if name == _OPERATORS:
            record("speed", {name: operators.measure()})
        elif name == _LATENCY:
            record("speed", {name: latency.measure(threads)})
        elif titles := [title for title in SUBJECTS[name].inputs if title in arguments.inputs]:
            for title, row in tasks.measure(SUBJECTS[name], titles, threads):
                record("speed", {"threads": threads, f"{name}: {title}": _rounded(row)})
    for path, content in publish.published(recorded("speed")).items():
        path.write_text(content, "utf-8")


if __name__ == "__main__":
    main()
