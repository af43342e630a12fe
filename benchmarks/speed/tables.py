"""The recorded figures as Markdown tables. Every row is shown, won or lost."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from benchmarks.speed.cases import HEADLINES, HOUR, MINUTE, SUBJECTS
from benchmarks.speed.engines import PEERS
from benchmarks.speed.worker import OURS

Figures = Mapping[str, Any]
_OPERATOR_PEERS = (
    ("torchvision", "PyTorch"),
    ("onnxruntime",),
    ("openvino",),
    ("plain loop stopped at the cap", "plain loop"),
)


def duration(seconds: float) -> str:
    unit, value = (
        ("s", seconds)
        if seconds >= 1
        else ("ms", 1e3 * seconds)
        if seconds >= 1e-3
        else ("µs", 1e6 * seconds)
    )
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f} {unit}"


def _beside(theirs: float, ours: float, target: float = 1) -> str:
    lead = theirs / ours
    shown = f"{lead:.{2 if lead < 2 else 1 if lead < 20 else 0}f}x"
    return f"{duration(theirs)} ({shown if lead >= target else f'**{shown}, under {target:g}**'})"


def _table(head: Sequence[str], rows: Iterable[Iterable[str]], words: int) -> str:
    """The first so many columns hold `words`, and the rest figures."""
    rule = ["---" if place < words else "--:" for place in range(len(head))]
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *rows))


def rows_with(key: str, figures: Figures) -> Iterator[tuple[str, str, Figures]]:
    for name, subject in SUBJECTS.items():
        for title in subject.inputs:
            if key in (row := figures.get(f"{name}: {title}", {})):
                yield name, title, row


def _warm(figures: Figures) -> str:
    def cells(name: str, title: str, row: Figures) -> list[str]:
        ours, targets = row["warm"][OURS], SUBJECTS[name].targets_for(title)
        leads = [
            _beside(row["warm"][peer], ours, target) for peer, target in zip(PEERS, targets, strict=True)
        ]
        floor = f"{ours / (row['decoding'] + row['networks']):.2f}x"
        return [
            name,
            title,
            duration(ours),
            *leads,
            f"{row['decoding'] / ours:.0%}",
            floor,
            duration(row["command"]["seconds"]),
        ]

    head = ["Model", "Input", OURS, *PEERS, "Decoding", "Over the floor", "Command"]
    return _table(head, (cells(*row) for row in rows_with("warm", figures)), 2)


def _headline(figures: Figures) -> str:
    rows = [
        [
            f"{name}: {title}",
            f"**{duration(row['warm'][OURS])}**",
            *(_beside(row["warm"][p], row["warm"][OURS], 0) for p in PEERS),
        ]
        for name, title, row in rows_with("warm", figures)
        if (name, title) in HEADLINES
    ]
    versions = (
        ".".join(figures["versions"][name].split(".")[:2]) for name in ("torch", "onnxruntime", "openvino")
    )
    return _table(["", OURS, *map(" ".join, zip(PEERS, versions, strict=True))], rows, 1)


def _start(run: Figures) -> str:
    return f"{run['seconds']:.2f} s, {run['MB']:,.0f} MB"


def _cold(figures: Figures) -> str:
    rows = (
        [name, row["choice"], *map(_start, (row["command"], row["first command"], *row["cold"].values()))]
        for name, _, row in rows_with("cold", figures)
    )
    return _table(["Model", "`auto` chose", "Command", "With an empty cache", "From Python", *PEERS], rows, 2)


def _hour(figures: Figures) -> str:
    rows = (
        [
            name,
            _start(row["command"]),
            f"{3600 / row['command']['seconds']:.0f}",
            _start(figures[f"{name}: {MINUTE}"]["command"]),
        ]
        for name, title, row in rows_with("command", figures)
        if title == HOUR
    )
    return _table(["Model", "An hour", "Times real time", "A minute"], rows, 1)


def _operators(figures: Figures) -> str:
    def cells(row: Figures) -> list[str]:
        ours, peers = next(iter(row["kinelens_us"].values())) / 1e6, row["peers_us"]
        times = (
            next((peers[name] / 1e6 for name in names if name in peers), None) for names in _OPERATOR_PEERS
        )
        return [row["case"], duration(ours), *(_beside(theirs, ours) if theirs else "" for theirs in times)]

    return _table(["Operator", OURS, *PEERS, "A plain C++ loop"], map(cells, figures.get("operators", [])), 1)


def _latency(figures: Figures) -> str:
    def cell(own: Figures | None) -> str:
        return f"{own['p50_ms']:.1f}, {own['p99_ms']:.1f} (`{own['precision']}`)" if own else "unmeasured"

    backends = {
        "onnxruntime": "ONNX Runtime",
        "openvino": "OpenVINO",
        "tensorrt": "TensorRT",
        "tensorrt-rtx": "TensorRT for RTX",
        "onnxruntime-gpu": "ONNX Runtime on CUDA",
    }
    rows = (
        [name, *(cell(row.get(own)) for own in backends)] for name, row in figures.get("latency", {}).items()
    )
    return _table(["Model", *backends.values()], rows, 1)


TABLES = {
    "headline": _headline,
    "warm": _warm,
    "cold": _cold,
    "hour": _hour,
    "operators": _operators,
    "latency": _latency,
}
