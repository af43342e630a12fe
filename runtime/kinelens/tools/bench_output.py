"""A benchmark as tables, a chart, a page and JSON."""

import json
import math
from collections.abc import Callable
from pathlib import Path

from kinelens.errors import UsageError
from kinelens.files import write_atomically
from kinelens.formats import Rows, aligned, counted, printable
from kinelens.outputs import REPORT_SUFFIXES, check_writable
from kinelens.report.page import COLOURS, page, table, text
from kinelens.tools.bench import Benchmark
from kinelens.tools.measurement import Latency, Measurement

_WIDTH, _LEFT, _RIGHT, _BAR, _GAP = 860, 150, 150, 18, 14


def _name(row: Measurement) -> str:
    return f"{row.backend} {row.precision} on {row.device}"


def _number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}" if value > 0 else "-"


def _context(benchmark: Benchmark) -> list[str]:
    about = dict(benchmark.machine)
    hardware = f"{about.pop('cpu')}; {about.pop('system')}"
    threads = counted(benchmark.measurements[0].threads, "thread")
    libraries = dict.fromkeys(
        row.library.removesuffix(f" on {hardware.partition(',')[0]}") for row in benchmark.measurements
    )
    return [
        f"{hardware}; {threads}",
        ", ".join([*libraries, *(f"{name} {version}" for name, version in about.items())]),
    ]


def _latencies(row: Measurement) -> dict[str, Latency]:
    return {**row.stages, f"one {row.unit}": row.latency}


def _summary(benchmark: Benchmark) -> Rows:
    on_gpu = any(row.gpu_memory_mb is not None for row in benchmark.measurements)
    head = ["", "load, ms", "first call, ms", "run, s", "x real time", "samples/s", "peak MB"]
    return [head + ["GPU MB"] * on_gpu] + [
        [
            _name(row),
            *map(_number, (row.load_ms, row.first_call_ms, row.run_seconds, row.times_real_time)),
            *map(_number, (row.samples_per_second, row.peak_memory_mb)),
            *[_number(row.gpu_memory_mb or 0)] * on_gpu,
        ]
        for row in benchmark.measurements
    ]


def _stages(row: Measurement) -> Rows:
    return [[_name(row), "count", "p50, ms", "p90, ms", "p99, ms"]] + [
        [f"  {name}", f"{latency.count:,}", *map(_number, (latency.p50_ms, latency.p90_ms, latency.p99_ms))]
        for name, latency in _latencies(row).items()
    ]


def _verdict(benchmark: Benchmark, row: Measurement) -> list[str]:
    load, sent = benchmark.load, counted(row.latency.count + row.dropped, row.unit)
    if load.fps is None and load.budget_ms is None:
        return []
    said = f"Of {sent}" + ("" if load.fps is None else f" at {load.fps:g} a second, {row.dropped:,} dropped")
    if load.budget_ms is not None:
        verdict = "within" if row.within_budget else "OVER"
        said += f", {row.late:,} later than {load.budget_ms:g} ms: {verdict} budget"
    return [f"{said}."]


def to_table(benchmark: Benchmark) -> str:
    title = printable(f"{benchmark.bundle} on {benchmark.input}")
    blocks = [[title, *_context(benchmark)], aligned(_summary(benchmark))]
    blocks += [aligned(_stages(row)) + _verdict(benchmark, row) for row in benchmark.measurements]
    return "\n\n".join("\n".join(lines) for lines in blocks) + "\n"


def to_json(benchmark: Benchmark) -> str:
    return json.dumps(benchmark.to_dict()) + "\n"


def to_svg(benchmark: Benchmark) -> str:
    """A bar to each stage's p50, a tick at its p90 and a line on to its p99, all on one linear scale."""
    rows, budget = [_latencies(row) for row in benchmark.measurements], benchmark.load.budget_ms
    whole = f"one {benchmark.measurements[0].unit}"
    stages = [*dict.fromkeys(name for row in rows for name in row if name != whole), whole]
    longest = max(latency.p99_ms for row in rows for latency in row.values())
    # A budget far beyond every bar would squash them all.
    budget = budget if budget and budget <= 3 * longest else None
    pixels = (_WIDTH - _LEFT - _RIGHT) / max(longest, budget or 0, 1e-3)
    title = f"{Path(benchmark.bundle).name} on {Path(benchmark.input).name}: milliseconds at p50, p90 and p99"
    marks = [f'<text x="12" y="24" font-size="15" font-weight="600">{text(title)}</text>']
    marks += [
        f'<text x="12" y="{44 + 17 * n}" fill="#59636e">{text(line)}</text>'
        for n, line in enumerate(_context(benchmark))
    ]
    colours = [COLOURS[place % len(COLOURS)] for place in range(len(rows))]
    for place, row in enumerate(benchmark.measurements):
        x, y = 12 + 280 * (place % 3), 76 + 20 * (place // 3)
        marks.append(
            f'<rect x="{x}" y="{y}" width="12" height="12" fill="{colours[place]}"/>'
            f'<text x="{x + 18}" y="{y + 11}">{text(_name(row))}</text>'
        )
    y += 2 * _BAR
    for stage in stages:
        top = y
        marks.append(f'<text x="{_LEFT - 10}" y="{y + 13}" text-anchor="end">{text(stage)}</text>')
        for colour, latencies in zip(colours, rows, strict=True):
            if stage in latencies:
                marks.append(_bar(latencies[stage], y, pixels, colour))
                y += _BAR
        y += _GAP
    if budget:
        at = _LEFT + budget * pixels
        marks.append(
            f'<path d="M{at:.1f} {top - 6}V{y - 8}" stroke="#c9372c" stroke-dasharray="4 3"/>'
            f'<text x="{at:.1f}" y="{y + 5}" fill="#c9372c" text-anchor="middle">budget, {budget:g} ms</text>'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y + _GAP}" role="img" '
        'font-family="system-ui, sans-serif" font-size="12" fill="#1c2128">'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(marks)}</svg>\n'
    )


def _bar(latency: Latency, y: int, pixels: float, colour: str) -> str:
    times = (latency.p50_ms, latency.p90_ms, latency.p99_ms)
    p50, p90, p99 = (_LEFT + max(1.0, ms * pixels) for ms in times)
    return (
        f'<rect x="{_LEFT}" y="{y + 2}" width="{p50 - _LEFT:.1f}" height="14" fill="{colour}"/>'
        f'<path d="M{p50:.1f} {y + 9}H{p99:.1f}M{p90:.1f} {y + 4}v10" stroke="{colour}" stroke-width="1.5"/>'
        f'<text x="{p99 + 6:.1f}" y="{y + 13}">{" / ".join(map(_number, times))}</text>'
    )


def to_html(benchmark: Benchmark) -> str:
    title = f"{Path(benchmark.bundle).name} on {Path(benchmark.input).name}"
    body = [f"<h1>{text(title)}</h1>", table(_summary(benchmark)), f"<p>{to_svg(benchmark)}</p>"]
    for row in benchmark.measurements:
        body += [
            table(_stages(row)),
            *(f'<p class="summary">{line}</p>' for line in _verdict(benchmark, row)),
        ]
    body += [f'<p class="damage">{text(failure)}</p>' for failure in benchmark.failures]
    return page(title, "\n".join(body))


_WRITERS: dict[str, Callable[[Benchmark], str]] = {
    ".json": to_json,
    ".svg": to_svg,
    **dict.fromkeys(REPORT_SUFFIXES, to_html),
}


def check_benchmark_destination(path: Path, inputs: list[Path]) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise UsageError(f"Cannot tell the format of {path}. End its name with .json, .svg or .html.")
    check_writable(path, inputs)


def save(benchmark: Benchmark, path: Path) -> None:
    write_atomically(path, _WRITERS[path.suffix.lower()](benchmark))
