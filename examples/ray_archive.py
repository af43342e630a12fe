"""Runs a bundle over an archive of videos with Ray Data, and writes a line of JSON for each file.

    pip install "ray[data]"
    python examples/ray_archive.py falls.kinelens archive/ results.jsonl --cpus 2

Ray starts on this machine, unless RAY_ADDRESS names a cluster. There, every node needs kinelens, and the
bundle and the archive under the same paths.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

import ray
import ray.data

import kinelens
from kinelens.errors import MediaError, UsageError
from kinelens.media.folders import VIDEO_SUFFIXES, files_in


class Watcher:
    """One for each actor. The model comes as its path and options, and is loaded there once."""

    def __init__(self, model: kinelens.Model) -> None:
        self.model = model

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        path = os.fsdecode(row["path"])
        try:
            record = self.model(path).to_dict()
        except MediaError as error:
            record = {"source": path, "error": str(error)}
        return {"line": json.dumps(record), "failed": "error" in record}


def process(bundle: str, archive: Path, output: Path, cpus: int) -> int:
    """Gives how many files could not be read."""
    model = kinelens.load(bundle, device="cpu", threads=cpus)
    # As bytes, since a file's name need not be UTF-8.
    files = [{"path": os.fsencode(path)} for path in files_in(archive.absolute(), VIDEO_SUFFIXES)]
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray.init(ignore_reinit_error=True)
    cores: list[int] = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes()]
    actors, failures = sum(own // cpus for own in cores), 0
    if not actors:
        raise UsageError(f"No node has {cpus} cores. Lower --cpus.")
    with output.open("x", buffering=1) as lines:
        # A block for each file, so that a long video holds up no other.
        results = ray.data.from_items(files, override_num_blocks=len(files)).map(
            Watcher,
            fn_constructor_args=[model],
            compute=ray.data.ActorPoolStrategy(size=min(actors, len(files)), max_tasks_in_flight_per_actor=1),
            num_cpus=cpus,
        )
        for batch in results.iter_batches(batch_size=None):
            lines.writelines(f"{line}\n" for line in batch["line"])
            failures += int(batch["failed"].sum())
    return failures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run a bundle over an archive of videos.")
    parser.add_argument("bundle", help="a bundle's folder, or a built-in")
    parser.add_argument("archive", type=Path, help="a folder of videos")
    parser.add_argument("output", type=Path, help="a new file, for a line of JSON a video")
    parser.add_argument("--cpus", type=int, default=1, help="cores, and so threads, for each actor")
    try:
        failures = process(**vars(parser.parse_args()))
    except (kinelens.KinelensError, OSError) as error:
        parser.error(str(error))
    sys.exit(f'{failures} of the files could not be read. Their lines have an "error".' if failures else 0)
