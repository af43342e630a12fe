"""Where the benchmarks read and write."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"
SCRATCH = ROOT / "build" / "benchmarks"
RESULTS = ROOT / "benchmarks" / "results"
