"""Opens an image as a viewer shows it, and cuts resized views from it."""

import copy
import io
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from kinelens import _kernels, timing
from kinelens.errors import MediaError, UsageError
from kinelens.media.jpeg import rgb_as_displayed, turn_of
from kinelens.media.scaling import Picture

COLORS = ("rgb", "bgr")
MAX_SIDE = 32_768
PIL_IMAGE, ARRAY = UNSAVED = ("<image>", "<array>")
"""The names of images that are not files."""
# Pillow also reads formats for which it runs other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM")
# A JPEG is decoded at a half, a quarter or an eighth if that leaves this much more than a view needs.
_SPARE_DETAIL = 1.4
_REDUCTIONS = (8, 4, 2)
_DLPACK_CPU = 1


class Photo:
    """A path, a PIL image or an array. A file is decoded when it is first needed, and no finer than that."""

    def __init__(self, source: object, color: str = "rgb", threads: int = 1) -> None:
        if color not in COLORS:
            raise UsageError(f"color must be 'rgb' or 'bgr', not {color!r}.")
        self._reversed, self._threads = color == "bgr", threads
        self._path: Path | None = None
        self._decoded: dict[int, Picture] = {}
        self._decoding, self._coarsest = threading.Lock(), _REDUCTIONS[0]
        if self._reversed and isinstance(source, str | os.PathLike | Image.Image):
            raise UsageError("color is for arrays: a file or a PIL image knows its own. Leave it out.")
        if isinstance(source, str | os.PathLike):
            self._path = Path(source).expanduser()
            self.name = str(self._path)
            with _opened(self._path) as image:
                self._is_jpeg, (self.width, self.height) = _is_jpeg(image), image.size
                self._check_size()
                # Only a JPEG is sure to give its orientation and its stored size before it is decoded.
                if not self._is_jpeg:
                    self._decoded[1] = _as_displayed(image)
                elif turn_of(image)[0]:
                    self.height, self.width = image.size
        elif isinstance(source, Image.Image):
            self.name, self._is_jpeg = PIL_IMAGE, False
            with _reading("The PIL image"):
                self._decoded[1] = _as_displayed(source)
        else:
            self.name, self._is_jpeg, self._decoded[1] = ARRAY, False, _checked_array(source)
        if self._decoded:
            self.height, self.width = self._decoded[1].shape[:2]
        self._check_size()

    def _check_size(self) -> None:
        if not (min(self.width, self.height) > 0 and max(self.width, self.height) <= MAX_SIDE):
            raise MediaError(
                f"{self.name} is {self.width} x {self.height} pixels. A side must be from 1 to {MAX_SIDE:,}."
            )

    @property
    def box(self) -> list[float]:
        return [0, 0, self.width, self.height]

    def pixels(self, reduction: int = 1) -> Picture:
        with self._decoding:
            if reduction not in self._decoded:
                assert self._path is not None
                self._decoded[reduction] = decoded(self._path, reduction)
            return self._decoded[reduction]

    def for_views(self, boxes: Iterable[Sequence[float]], side: int) -> "Photo":
        """The same photo, which cuts these squares, and any that need no more detail, from one decoding."""
        twin = copy.copy(self)
        twin._coarsest = min(self._reduction(box, side, side) for box in boxes)
        return twin

    def _reduction(self, box: Sequence[float], height: int, width: int) -> int:
        x0, y0, x1, y1 = box
        spare = min((x1 - x0) / width, (y1 - y0) / height) / _SPARE_DETAIL if self._is_jpeg else 1
        return next((reduction for reduction in _REDUCTIONS if reduction <= min(spare, self._coarsest)), 1)

    def view(self, box: Sequence[float], height: int, width: int, into: Picture | None = None) -> Picture:
        """The box, which must be inside the image, stretched to this size."""
        x0, y0, x1, y1 = box
        pixels = self.pixels(self._reduction(box, height, width))
        rows, columns = pixels.shape[:2]
        if (rows, columns) != (self.height, self.width):
            x0, x1 = x0 / self.width * columns, x1 / self.width * columns
            y0, y1 = y0 / self.height * rows, y1 / self.height * rows
        view = np.empty((height, width, 3), np.uint8) if into is None else into
        with timing.stage("crop"):
            _crop(pixels, (x0, y0, x1, y1), view, self._reversed, self._threads)
        return view


def decoded(jpeg: Path, reduction: int) -> Picture:
    with _opened(jpeg) as image:
        image.draft("RGB", (max(image.width // reduction, 1), max(image.height // reduction, 1)))
        return rgb_as_displayed(image) if image.mode == "RGB" and _is_jpeg(image) else _as_displayed(image)


def _is_jpeg(image: Image.Image) -> bool:
    return image.format in ("JPEG", "MPO")


def _crop(pixels: Picture, box: Sequence[float], view: Picture, reverse: bool, threads: int) -> None:
    """The kernel reads along the rows in memory, so of a turned picture it is the small view that turns."""
    x0, y0, x1, y1 = box
    if pixels.shape[1] > 1 and abs(pixels.strides[1]) > 4:
        pixels, box, turned = pixels.swapaxes(0, 1), (y0, x0, y1, x1), view.swapaxes(0, 1)
    elif pixels.strides[1] < 0:
        pixels, box, turned = (
            pixels[:, ::-1],
            (pixels.shape[1] - x1, y0, pixels.shape[1] - x0, y1),
            view[:, ::-1],
        )
    else:
        _kernels.crop_picture(pixels, (x0, y0, x1, y1), view, reverse, threads)
        return
    _crop(pixels, box, stored := np.empty(turned.shape, np.uint8), reverse, threads)
    turned[:] = stored


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    if path.is_dir():
        raise MediaError(f"{path} is a folder with no images or videos. Name a file.")
    with _reading(str(path)), timing.stage("decode"):
        if path.exists() and not path.is_file():
            raise MediaError(f"{path} is not a regular file. Save the image first.")
        with _identified(path) as image:
            yield image


def _identified(path: Path) -> Image.Image:
    # Loading every plug-in takes longer than decoding a photo, so the common ones have the first try.
    with suppress(UnidentifiedImageError):
        return Image.open(path, formats=_FORMATS[:2])
    Image.init()
    return Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise MediaError(f"{name} does not exist. Check the path.") from None
    except UnidentifiedImageError:
        raise MediaError(
            f"{name} is not a JPEG, PNG, WebP, AVIF, TIFF, BMP, GIF or PPM image. Save it as one of those."
        ) from None
    except Image.DecompressionBombError:
        most = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise MediaError(f"{name} has over {most:,} pixels. Shrink it, or cut it up.") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError) as error:
        reason = getattr(error, "strerror", None) or f"it is damaged ({error}). Copy or save it again"
        raise MediaError(f"{name} cannot be read: {reason}.") from None


def _as_displayed(image: Image.Image) -> Picture:
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _in_eight_bits(image)
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        with suppress(ImageCms.PyCMSError):  # viewers also do without a profile that is broken
            screen = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB") or image
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow would clip 16-bit grey at 255, which turns most of it white."""
    values = np.asarray(image)
    levels = np.nan_to_num(values * np.float32(255 if image.mode == "F" else 1 / 257)).clip(0, 255)
    levels[values == image.info.get("transparency")] = 255
    return Image.fromarray(levels.round().astype(np.uint8))


def _checked_array(source: Any) -> Picture:
    if not isinstance(source, np.ndarray):
        if not hasattr(source, "__dlpack__"):
            raise UsageError(
                f"An image is a path, a PIL image or an array of bytes, not {type(source).__name__}."
            )
        try:
            on_host = source.__dlpack_device__()[0] == _DLPACK_CPU
            source = np.from_dlpack(source, **{} if on_host else {"device": "cpu"})  # type: ignore[arg-type]
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise UsageError(f"The array cannot be read ({error}). Copy it to the CPU first.") from None
    if source.dtype != np.uint8 or source.ndim < 2 or source.shape[2:] not in ((), (1,), (3,)):
        raise UsageError(
            f"An image must be uint8, of shape (height, width, 3) or (height, width). This is "
            f"{source.dtype}, of shape {source.shape}. For several images, give a list."
        )
    pixels: Picture = source if source.shape[2:] == (3,) else np.atleast_3d(source).repeat(3, axis=2)
    return pixels if pixels.strides[1:] in ((3, 1), (4, 1)) else np.ascontiguousarray(pixels)
