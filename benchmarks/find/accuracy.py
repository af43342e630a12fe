"""`make accuracy`: how well `find` does, at default settings, on videos whose events are known."""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import kinelens
from benchmarks import places
from benchmarks.find import data
from kinelens.defaults import MIN_SCORE
from kinelens.evaluation.locate.labels import Event, events_of
from kinelens.evaluation.locate.metrics import matches, mean_average_precision

RESULTS = places.RESULTS / "find-accuracy.json"
_THRESHOLDS = (0.1, 0.3, 0.5, 0.7)


def splices(folder: Path) -> dict[str, list[data.Case]]:
    photos = {"stanford40": data.stanford40_photos(), "wider-events": data.wider_events_photos()}
    return {
        f"{name} splices": [
            data.splice(folder / f"{name}-{seed}.mp4", classes, 10, seed) for seed in range(6)
        ]
        for name, classes in photos.items()
    }


def score(model: kinelens.Model, cases: Sequence[data.Case]) -> dict[str, float]:
    """Percentages. The cases share their phrases."""
    described = model.with_phrases(cases[0].phrases)
    ranking: list[Event] = []
    for case in cases:
        ranking += events_of(described(case.path, min_score=0), case.path.name)
    truth = [event for case in cases for event in case.truth]
    shown = [event for event in ranking if event.score >= MIN_SCORE]
    absent = {(c.path.name, phrase) for c in cases for phrase in c.phrases} - {event[:2] for event in truth}
    correct = int(matches(shown, truth, 0.5).sum())
    maps = mean_average_precision(ranking, truth, _THRESHOLDS)
    figures = {
        **{f"mAP {tiou}": 100 * value for tiou, value in zip(_THRESHOLDS, maps, strict=True)},
        "recall": 100 * correct / len(truth),
        "precision": 100 * correct / max(1, len(shown)),
        "absent and silent": 100 * len(absent - {event[:2] for event in shown}) / len(absent),
    }
    return {name: round(value, 1) for name, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", nargs="+", default=["int8", "fp32"])
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        precisions = parser.parse_args().precision
        sets = {
            "lobby-video": [data.lobby()],
            "gmdcsa24-falls": data.falls(),
            **splices(Path(folder)),
        }
        for precision in precisions:
            model = kinelens.load("find", precision=precision)
            for name, cases in sets.items():
                rows[f"{name}, {precision}"] = figures = score(model, cases)
                print(name, precision, figures, flush=True)
    RESULTS.write_text(json.dumps(rows, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
