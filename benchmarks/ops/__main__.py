"""python -m benchmarks.ops cpu|cuda: print a row for each case, and write them all as JSON."""

import argparse
import json
import os
from pathlib import Path

import torch
import torchvision

from benchmarks.ops.measure import TABLE_HEAD, Row, processor_name


def _measure(device: str, threads: int) -> tuple[str, Row]:
    # Imported here, so that the GPU benchmarks do not need ONNX Runtime.
    if device == "cuda":
        from benchmarks.ops import cuda

        return "ops-cuda", cuda.run()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from benchmarks.ops import cpu

    report = cpu.run(threads)
    return f"ops-cpu-{report['instruction_set']}-threads{threads}", report


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ops", description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--threads", type=int, default=1, help="for kinelens and the peers alike")
    parser.add_argument(
        "--results", type=Path, default=Path("benchmarks/results"), help="the folder to write to"
    )
    arguments = parser.parse_args()
    print(TABLE_HEAD)
    with torch.inference_mode():
        name, report = _measure(arguments.device, arguments.threads)
    setting = {"cpu": processor_name(), "torch": torch.__version__, "torchvision": torchvision.__version__}
    arguments.results.mkdir(parents=True, exist_ok=True)
    (arguments.results / f"{name}.json").write_text(json.dumps(setting | report, indent=1) + "\n")


if __name__ == "__main__":
    main()
