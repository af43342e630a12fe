"""From a video to rows of features. Training and running share this, so the two cannot differ."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from kinelens.ahead import computed_ahead
from kinelens.defaults import InputKind, views_of
from kinelens.media.change import has_changed, signature
from kinelens.media.sampling import Sample, sample_frames
from kinelens.media.scaling import Picture
from kinelens.media.video import Video
from kinelens.network import Floats
from kinelens.viewing import Eyes, HostViewer, View, Viewer

# Half the level at which a frame counts as new: slight motion is worth more than a slightly changed look.
_MOTION_LEVEL = 6


def changed_views(samples: Iterable[Sample], viewer: Viewer, names: Sequence[str]) -> Iterator[list[View]]:
    """The views of each sample. One that has not changed is the same object as before."""
    chosen: dict[str, View] = {}
    previous: tuple[Picture, NDArray[np.int16]] | None = None
    shown: NDArray[np.int16] | None = None
    stillness: View | None = None
    for sample in samples:
        seen = viewer.views(sample.frame, previous[0] if previous else None)
        picture = seen["frames"].picture
        fresh = signature(picture)
        # Against the last encoded picture, not the last sampled one, so that slow changes add up.
        if shown is None or has_changed(shown, fresh):
            chosen["frames"], shown = seen["frames"], fresh
        chosen["differences"] = stillness = stillness or View(np.full_like(picture, 128))
        if previous and "differences" in names and has_changed(previous[1], fresh, _MOTION_LEVEL):
            chosen["differences"] = seen["differences"]
        previous = picture, fresh
        yield [chosen[name] for name in names]


def encoder_inputs(video: Video, rate: float, size: int, kind: InputKind) -> Iterator[list[Picture]]:
    """The pictures behind `encoded_rows`. One that has not changed is the same object as before."""
    names = views_of(kind)
    for views in changed_views(sample_frames(video, rate), HostViewer(size, size, names), names):
        yield [view.picture for view in views]


def encoded_rows(eyes: Eyes, video: Video, rate: float) -> Generator[tuple[Floats, bool], None, None]:
    """Each sample's features, and whether any are new. A pool of lanes encodes while this thread reads on."""
    pool = ThreadPoolExecutor(eyes.lanes, thread_name_prefix="kinelens")
    try:
        with eyes.samples(video, rate) as samples:
            views = changed_views(samples, eyes.viewer(), eyes.encoder.views)
            for _, parts, fresh in computed_ahead(views, list, eyes.embedding, pool, eyes.lanes):
                yield np.concatenate(parts), fresh
    finally:
        pool.shutdown(cancel_futures=True)
