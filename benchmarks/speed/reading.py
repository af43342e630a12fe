"""How a user's script reads pictures: on threads, beside the network."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from benchmarks.speed.engines import BATCH, OPENVINO, PYTORCH
from kinelens.ahead import each_in_lanes, read_ahead

Pixels = NDArray[np.uint8]
Size = tuple[int, int]


def opened(path: Path, least: Size | None) -> Image.Image:
    """With `least`, a JPEG is decoded at the smallest size that is still so large."""
    image: Image.Image = Image.open(path)
    if least:
        image.draft("RGB", least)
    ImageOps.exif_transpose(image, in_place=True)
    return image if image.mode == "RGB" else image.convert("RGB")


class _Photos:
    def __init__(self, paths: Sequence[Path], size: Size, drafts: bool) -> None:
        self._paths, self._size, self._least = paths, size, size if drafts else None

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Pixels:
        return np.array(opened(self._paths[index], self._least).resize(self._size, Image.Resampling.BILINEAR))


def frames(path: Path, size: Size, rate: float, threads: int) -> Iterator[Pixels]:
    """The frame on screen when each sample is due. FFmpeg does the resizing."""
    import av
    from av.video.reformatter import VideoReformatter

    def sampled() -> Iterator[Any]:
        scaler, due = VideoReformatter(), 0
        for frame in container.decode(stream):
            if (frame.time or 0) + float(frame.duration * (frame.time_base or 0)) > due / rate + 1e-3:
                due += 1
                yield scaler.reformat(frame, *size, "rgb24", interpolation="BICUBIC").to_ndarray()

    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads + 1
        with read_ahead(sampled(), BATCH) as pictures:
            yield from pictures


def pictures(peer: str, paths: Sequence[Path], size: Size, rate: float, threads: int) -> Iterator[Pixels]:
    if paths[0].suffix == ".mp4":
        return frames(paths[0], size, rate, threads)
    photos: Any = _Photos(paths, size, drafts=peer == OPENVINO)
    if peer == PYTORCH and len(paths) > BATCH:
        from torch.utils.data import DataLoader

        return (
            picture for batch in DataLoader(photos, BATCH, num_workers=threads) for picture in batch.numpy()
        )
    return each_in_lanes(range(len(paths)), photos.__getitem__, min(threads, len(paths)))
