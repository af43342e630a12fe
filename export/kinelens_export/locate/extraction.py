"""Each video's features: extracted once into the cache, or read from the user's .npy files."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from kinelens.backends import reference_backend
from kinelens.bundle import Bundle
from kinelens.cache import cache_folder
from kinelens.defaults import MAX_FEATURE_FPS, MIN_FPS
from kinelens.encoder import LoadedEncoder
from kinelens.errors import DataError, MediaError
from kinelens.evaluation.locate.dataset import LabelledVideo
from kinelens.files import write_atomically
from kinelens.media.features import Features
from kinelens.network import Floats
from kinelens.progress import progress_bar
from kinelens.tasks.locate.tcn.encoding import encoded_rows
from kinelens.training import TrainingOptions
from kinelens.viewing import Eyes
from kinelens_export.encoder_export import only_encoder
from kinelens_export.footage import note_media

# Raise this when sampling or the encoder's inputs change.
_RECIPE = 2
Reader = Callable[[LabelledVideo, str], Floats]
"""From a video and its content's hash, to its rows."""


def path_of(video: LabelledVideo) -> Path:
    assert video.path is not None
    return video.path


def video_reader(exported: Bundle, rate: float, options: TrainingOptions) -> Reader:
    encoder_id, record = only_encoder(exported)
    eyes = Eyes(LoadedEncoder(exported, record, reference_backend(options.threads), "fp32"))
    folder = cache_folder("features", f"{encoder_id}-{rate:g}-{_RECIPE}")

    def read(labelled: LabelledVideo, content: str) -> Floats:
        note_media(path_of(labelled), content)
        cached = folder / f"{content}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(cached, mmap_mode="r"))
        options.report(f"  extracting {labelled.name}")
        rows = []
        with (
            eyes.open(path_of(labelled)) as video,
            progress_bar(labelled.name, enabled=options.progress) as advance,
        ):
            for row, _ in encoded_rows(eyes, video, rate):
                rows.append(row)
                advance(len(rows) / rate, video.stated_duration)
        if video.damage:
            where = video.damage.split(";")[0]
            raise MediaError(f"{video.path} cannot be read whole: {where}. Replace it, or leave it out.")
        saved = io.BytesIO()
        np.save(saved, np.stack(rows))
        write_atomically(cached, saved.getvalue())
        return np.asarray(np.load(cached, mmap_mode="r"))

    return read


def features_reader(videos: Sequence[LabelledVideo], feature_fps: float | None) -> tuple[Reader, float]:
    """Also gives the rate that all the files are brought to: the middle one of theirs."""
    rates = {video.name: _own_rate(video, feature_fps) for video in videos}
    rate = sorted(rates.values())[len(rates) // 2]
    channels = sorted(Features(path_of(video)).channels for video in videos)[len(videos) // 2]

    def read(video: LabelledVideo, _content: str) -> Floats:
        return np.concatenate(list(Features(path_of(video)).chunks(channels, rates[video.name], rate)))

    return read, rate


def _own_rate(video: LabelledVideo, feature_fps: float | None) -> float:
    rate = video.rows_per_second(feature_fps)
    if rate is None:
        raise DataError(
            f"{video.where}: nothing says how many rows of {path_of(video).name} make a second. "
            "Give --feature-fps."
        )
    if not MIN_FPS <= rate <= MAX_FEATURE_FPS:
        raise DataError(
            f"{video.where}: {rate:g} rows a second is not from {MIN_FPS:g} to {MAX_FEATURE_FPS:g}. "
            "Check its feature_fps and duration."
        )
    return rate
