"""The script that a user would write instead: the checkpoint's own modules in PyTorch eager.

It is warm and batched, runs under inference_mode, and decodes beside the network. It shares kinelens's
anchors, blocks, NMS and pictures, so that the results agree; the networks and the pooling are PyTorch's.
"""

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from kinelens.media.scaling import Picture
from kinelens.media.video import Video
from kinelens.network import Floats
from kinelens.results import Segment
from kinelens.tasks.locate.tcn.anchors import place
from kinelens.tasks.locate.tcn.encoding import encoder_inputs
from kinelens.tasks.locate.tcn.found import Found
from kinelens.tasks.locate.tcn.modern import candidates_of
from kinelens.tasks.locate.tcn.selection import Selector
from kinelens.tasks.locate.tcn.stream import Stream, steps_of
from kinelens_export.locate.checkpoint import Checkpoint
from kinelens_export.locate.modern import mean_bins
from kinelens_export.locate.networks import pytorch_detector

_BATCH = 8
# All of a long block's anchors at once would take PyTorch twice as long.
_ANCHORS_AT_ONCE = 8192


class Eager:
    def __init__(self, folder: Path) -> None:
        checkpoint = Checkpoint.open(folder)
        self._config, self._networks, self.encoder = (
            checkpoint.config,
            checkpoint.networks,
            checkpoint.encoder,
        )
        self.margin = pytorch_detector(self._networks, self._config.learned).margin
        if self.encoder is not None:
            self.encoder.to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def detect(self, steps: Floats, min_score: float) -> tuple[Found, Floats]:
        learned = self._config.learned
        features, log_odds = self._networks["timeline"](torch.from_numpy(steps))
        placed, parts = place(learned.anchors, len(steps)), []
        selector = Selector(learned.anchors.delay, learned.min_score, min_score)
        for some in placed.batches(_ANCHORS_AT_ONCE):
            lengths = torch.from_numpy(some.lengths)[:, None]
            scores, shifts = self._networks["head"](mean_bins(features, some), lengths)
            parts.append(candidates_of(some.table(), scores.numpy(), shifts.numpy(), len(steps), selector)[0])
        candidates = Found.join(parts)
        return selector.select(candidates, selector.suppress(candidates)), log_odds.numpy()

    def on_features(
        self, rows: Floats, min_score: float | None = None, duration: float | None = None
    ) -> list[Segment]:
        config, learned = self._config, self._config.learned
        stream = Stream(self, learned.anchors, learned.min_score if min_score is None else min_score)
        rate, duration = config.rate / learned.anchors.step_rows, duration or len(rows) / config.rate
        blocks = stream.run([rows])
        segments = [segment for block in blocks for segment in block.segments(config.labels, rate, duration)]
        return sorted(segments, key=lambda segment: segment.start)

    def on_video(self, path: Path, min_score: float | None = None) -> list[Segment]:
        rows, duration = self._rows(path)
        return self.on_features(rows, min_score, duration)

    def log_odds(self, path: Path) -> Floats:
        steps = steps_of(self._rows(path)[0], self._config.learned.anchors.step_rows)
        return self.detect(steps, min_score=1)[1]

    def _rows(self, path: Path) -> tuple[Floats, float]:
        rows: list[Tensor] = []
        with Video(path, torch.get_num_threads()) as video, ThreadPoolExecutor(1) as decoder:
            samples = self._samples(video)
            last: list[tuple[Picture | None, Tensor]] = [(None, torch.empty(0))] * 2
            coming = decoder.submit(lambda: list(itertools.islice(samples, _BATCH)))
            while batch := coming.result():
                coming = decoder.submit(lambda: list(itertools.islice(samples, _BATCH)))
                known = {id(picture): features for picture, features in last}
                fresh = {id(p): p for views in batch for p in views if id(p) not in known}
                known |= zip(fresh, self._encode(list(fresh.values())), strict=True)
                rows += [torch.cat([known[id(picture)] for picture in views]) for views in batch]
                last = [(picture, known[id(picture)]) for picture in batch[-1]]
        return torch.stack(rows).numpy(), video.duration

    @torch.inference_mode()
    def _encode(self, pictures: list[Picture]) -> list[Tensor]:
        assert self.encoder is not None
        return list(self.encoder(torch.from_numpy(np.stack(pictures)))) if pictures else []

    def _samples(self, video: Video) -> Iterator[list[Picture]]:
        assert self.encoder is not None and self._config.input_kind is not None
        return encoder_inputs(video, self._config.rate, self.encoder.spec.size, self._config.input_kind)
