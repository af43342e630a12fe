"""Real inputs for an encoder: some to calibrate on, and others to measure the loss on."""

import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from kinelens.bundle import Bundle
from kinelens.manifest import Encoder
from kinelens.media.folders import is_image
from kinelens.media.images import Photo
from kinelens.media.scaling import Picture
from kinelens.media.video import Video
from kinelens.tasks.locate.phrases import prompt_for
from kinelens.tasks.locate.tcn.encoding import encoder_inputs
from kinelens.text import Tokenizer
from kinelens_export.find.vocabulary import VOCABULARY
from kinelens_export.footage import MOST_IMAGES, MOST_VIDEOS
from kinelens_export.sample_media import sample_clips

_OWN_PICTURES, _OTHER_PICTURES, _PHRASES = 48, 24, 48


@dataclass(frozen=True)
class Samples:
    calibration: list[NDArray[Any]]
    check: list[NDArray[Any]]


def samples_for(bundle: Bundle, encoder: Encoder, media: Sequence[Path], rate: float, reach: int) -> Samples:
    """From whole images, and from the first `reach` samples of each video.

    The sample clips always take part, so that a scene unlike the user's does not overflow.
    """
    items: list[NDArray[Any]]
    if encoder.input_kind == "text":
        assert encoder.tokenizer is not None
        tokenize = Tokenizer(bundle.path_of(encoder.tokenizer), encoder.input_shape[0])
        items = [tokenize(prompt_for(phrase)) for phrase in _spread(VOCABULARY, _PHRASES)]
    else:
        videos = [path for path in media if not is_image(path)]
        sources = [
            *_spread(list(filter(is_image, media)), MOST_IMAGES),
            *_pictures(_spread(videos, MOST_VIDEOS), _OWN_PICTURES, rate, reach, encoder),
            *_pictures(sample_clips(), _OTHER_PICTURES, rate, reach, encoder),
        ]
        height, width, _ = encoder.input_shape
        items = [photo.view(photo.box, height, width) for photo in map(Photo, sources)]
    return Samples([item for place, item in enumerate(items) if place % 3], items[::3])


def _spread(items: Sequence[Any], count: int) -> list[Any]:
    return list(items[:: math.ceil(len(items) / count) or 1])


def _pictures(videos: Sequence[Path], count: int, rate: float, reach: int, encoder: Encoder) -> list[Picture]:
    """An equal share from each video, drawn from the pictures that the encoder would be given."""
    size, kind = max(encoder.input_shape), encoder.input_kind
    assert kind != "text"
    chosen: list[Picture] = []
    chance = random.Random(0)
    for path in videos:
        share, kept, seen, previous = math.ceil(count / len(videos)), list[Picture](), 0, list[Picture]()
        with Video(path, threads=0) as video:
            for views in itertools.islice(encoder_inputs(video, rate, size, kind), reach):
                for picture in (view for view in views if not any(view is old for old in previous)):
                    seen += 1
                    if (place := len(kept) if len(kept) < share else chance.randrange(seen)) < share:
                        kept[place : place + 1] = [picture]
                previous = views
        chosen += kept
    return chosen
