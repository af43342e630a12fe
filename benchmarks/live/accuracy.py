"""`make accuracy-live`: models that are taught from words, streamed against offline results, and onsets."""

import json
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import kinelens
from benchmarks.live.data import (
    FIR,
    LOBBY,
    PHRASE,
    SCRATCH,
    SPLIT_SECONDS,
    VISITS,
    converted,
    light_localizer,
    lobby_model,
    taught,
)
from benchmarks.models import record, trained
from benchmarks.ops.measure import seconds_of, wall_microseconds
from kinelens.evaluation.locate.dataset import read_dataset
from kinelens.evaluation.locate.figures import Evaluation
from kinelens.media.sampling import sample_frames
from kinelens.media.scaling import Picture, Scaler
from kinelens.media.video import Video
from kinelens.tools.measurement import frame_worker

_TIOUS = (0.1, 0.2, 0.3, 0.4, 0.5)
_ONSETS, _RATE = 100, 5
Spans = Sequence[tuple[float, float]]


def _best_tious(truth: Spans, result: kinelens.Result) -> list[float]:
    return [
        round(
            max(
                (
                    (min(end, s.end) - max(start, s.start)) / (max(end, s.end) - min(start, s.start))
                    for s in result.segments
                ),
                default=0,
            ),
            3,
        )
        for start, end in truth
    ]


def _latency(model: kinelens.Model, path: Path) -> float:
    """To scale one decoded frame and encode all its views, on one thread."""
    assert model.eyes is not None
    with Video(path, 1) as video:
        return round(wall_microseconds(partial(frame_worker(model.eyes), next(video.frames())[1])) / 1000, 2)


def _beside_find(bundle: Path, videos: Sequence[Path]) -> tuple[dict[str, Any], list[list[kinelens.Result]]]:
    models = kinelens.load(bundle, precision="int8"), kinelens.load("find").with_phrases(PHRASE)
    results = [model(list(videos)) for model in models]
    seconds = [seconds_of(partial(model, list(videos))) for model in models]
    frames = [sum(result.timeline.frames_encoded for result in own) for own in results]
    figures = {
        "ms an encoded frame, and find's": [
            round(1000 * s / n, 2) for s, n in zip(seconds, frames, strict=True)
        ],
        "ms a frame in `kinelens bench`, and find's": [_latency(model, videos[0]) for model in models],
        "times real time": round(sum(result.duration for result in results[0]) / seconds[0], 1),
        "MB in int8": round(
            sum(f.stat().st_size for f in bundle.iterdir() if f.name != "encoder.fp32.onnx") / 1e6, 1
        ),
    }
    return figures, results


def lobby() -> dict[str, Any]:
    rest = converted("rest.mp4", LOBBY, "-ss", str(SPLIT_SECONDS), "-t", "69.3", "-crf", "18")
    figures, ((ours,), (theirs,)) = _beside_find(lobby_model(), [rest])
    truth = [(start - SPLIT_SECONDS, end - SPLIT_SECONDS) for start, end in VISITS]
    return {
        "tIoU": _best_tious(truth, ours),
        "find's": _best_tious(truth, theirs),
        "segments": len(ours.segments),
        **figures,
    }


def _fir(subset: str) -> list[Path]:
    return [
        v.path
        for v in read_dataset(FIR, media=None, label_fps=None, choose=list)
        if v.subset == subset and v.path
    ]


def overhead() -> dict[str, Any]:
    """Its annotations are of activities, so the teacher's own labels are the truth."""
    if not (media := SCRATCH / "fir").exists():
        media.mkdir(parents=True)
        for video in _fir("training"):
            (media / video.name).symlink_to(video)
    figures, (ours, theirs) = _beside_find(taught("fir-model", media), _fir("validation"))
    pairs = zip(ours, theirs, strict=True)
    tious = [t for own, other in pairs for t in _best_tious([(s.start, s.end) for s in other.segments], own)]
    agreed = {"of find's segments": len(tious), "found at tIoU 0.7": sum(t >= 0.7 for t in tious)}
    return {
        **agreed,
        "mean tIoU": round(fmean(tious), 3),
        "segments": sum(len(r.segments) for r in ours),
        **figures,
    }


def streamed() -> dict[str, Any]:
    """The mAP of the segments that reach the threshold."""
    figures: dict[str, Any] = {}
    for name, delay in (("default", None), ("max delay 1", 1)):
        model, figures[name] = kinelens.load(trained("locate", f"fir {name}", FIR, max_delay=delay)), {}
        for way in ("offline", "streamed"):
            lines = []
            for video in _fir("validation"):
                finals = (
                    model(video).segments
                    if way == "offline"
                    else [u for u in model.stream(video) if u.state == "final"]
                )
                lines.append(
                    json.dumps({"source": str(video), "segments": [own.to_dict() for own in finals]})
                )
            (file := SCRATCH / f"{way}.jsonl").write_text("\n".join(lines), "utf-8")
            scores = kinelens.evaluate(file, FIR, tious=_TIOUS)
            assert isinstance(scores, Evaluation) and scores.mean_ap is not None
            figures[name][way] = round(100 * scores.mean_ap, 2)
    return figures


def onsets() -> dict[str, Any]:
    """Unseen visits, each after a random wait in the empty room. The delay is in the source's own time."""
    model, chance, scale = kinelens.load(light_localizer()), np.random.default_rng(0), Scaler(180, 320)
    with Video(LOBBY, 0) as video:
        pictures = [scale(sample.frame) for sample in sample_frames(video, _RATE)]
    starts, now = list[float](), 0.0

    def frames() -> Iterator[tuple[float, Picture]]:
        nonlocal now
        for start, _ in (VISITS[n % len(VISITS)] for n in range(_ONSETS)):
            first, wait = round(start * _RATE), int(chance.integers(15, 30))
            starts.append(now + (wait + 5) / _RATE)
            for picture in [pictures[first - 5]] * wait + pictures[first - 5 : first + 25]:
                yield now, picture
                now = round(now + 1 / _RATE, 3)

    told = np.array(
        [now for update in model.stream(frames(), drop=False) if update.state == "started"] + [np.inf]
    )
    delays = [told[told > start - 1].min() - start for start in starts]
    return {
        "announcements": len(told) - 1,
        **{f"p{p}": round(float(np.percentile(delays, p, method="higher")), 2) for p in (50, 99)},
    }


if __name__ == "__main__":
    for section in (lobby, onsets, overhead, streamed):
        if section.__name__ in (sys.argv[1:] or [section.__name__]):
            record("live-accuracy", {section.__name__: section()})
