"""The commands that prove a deployment. Each returns its exit status."""

import json
import textwrap
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict

from kinelens.backends import Request
from kinelens.builtin import open_bundle
from kinelens.cli.commands import engine_options, output_paths
from kinelens.cli.terminal import complain, show, show_lines
from kinelens.formats import aligned, printable
from kinelens.progress import say
from kinelens.tools import bench_output
from kinelens.tools.bench import load_of, requests_for, run_benchmark
from kinelens.tools.build import build_engines
from kinelens.tools.doctor import examine
from kinelens.tools.verify import compare, not_run

_MARGIN = 30


def _doctor(arguments: Namespace) -> int:
    findings = []
    for finding in examine():
        findings.append(finding)
        if not arguments.json:
            status = "FAILED" if finding.status == "failed" else finding.status
            lead = f"{status:8}{finding.subject}".ljust(_MARGIN)
            # A sentence a line, so that a command can be copied whole.
            sentences = printable(finding.detail).replace(". ", ".\n")
            show_lines(lead + textwrap.indent(sentences, " " * _MARGIN).lstrip())
    if arguments.json:
        show_lines(json.dumps({"findings": list(map(asdict, findings))}))
    return int(any(finding.status == "failed" for finding in findings))


def _verify(arguments: Namespace) -> int:
    request = Request(**engine_options(arguments))
    rows = list(compare(open_bundle(arguments.bundle), request))
    if arguments.json:
        described = [{**asdict(row), "passed": row.passed} for row in rows]
        show_lines(json.dumps({"comparisons": described, "not_run": not_run(rows)}))
    else:
        cells = [
            [
                f"{row.backend} on {row.device}",
                row.network,
                row.precision,
                "-" if row.loss is None else f"{row.loss:.1e}",
                f"{row.allowed:.1e}",
                "ok" if row.passed else "FAILED",
            ]
            for row in rows
        ]
        show_lines(*aligned([["", "network", "precision", "loss", "allowed", ""], *cells]))
        if left_out := not_run(rows):
            show_lines(f"Not run: {', '.join(left_out)}.")
    for error in dict.fromkeys(row.error for row in rows if row.error):
        complain(error)
    if any(row.loss is not None and not row.passed for row in rows):
        complain("A result is too far from PyTorch's. Use a back end and precision that pass.")
    return int(not all(row.passed for row in rows))


def _bench(arguments: Namespace) -> int:
    load = load_of(arguments.fps, arguments.duration, arguments.budget_ms)
    common = Request(
        arguments.device, threads=arguments.threads, engines=arguments.engines, build=arguments.build
    )
    bundle, source, paths = (
        open_bundle(arguments.bundle),
        arguments.input.expanduser(),
        output_paths(arguments),
    )
    for path in paths:
        bench_output.check_benchmark_destination(path, [source, arguments.boxes or source])
    requests = requests_for(bundle, common, arguments.backend or ["auto"], arguments.precision or ["auto"])
    benchmark = run_benchmark(bundle, source, arguments.boxes, requests, load, say)
    if benchmark.measurements:
        show((bench_output.to_json if arguments.json else bench_output.to_table)(benchmark))
        for path in paths:
            bench_output.save(benchmark, path)
            say(f"Wrote {path}")
    for failure in benchmark.failures:
        complain(failure)
    return int(bool(benchmark.failures) or not all(row.within_budget for row in benchmark.measurements))


def _build(arguments: Namespace) -> int:
    request = Request(arguments.device, arguments.backend, engines=arguments.output)
    bundle = open_bundle(arguments.bundle)
    for path in build_engines(bundle, request, arguments.precision, arguments.compute_capability):
        show_lines(printable(str(path)))
    return 0


COMMANDS: dict[str, Callable[[Namespace], int]] = {
    "doctor": _doctor,
    "verify": _verify,
    "bench": _bench,
    "build": _build,
}
