"""A copy of a video with its results drawn on it."""

from bisect import bisect_right
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image, ImageDraw, ImageFont

from kinelens.files import staged_file
from kinelens.formats import printable
from kinelens.media.scaling import Scaler, displayed_size
from kinelens.media.video import Video
from kinelens.report.page import COLOURS
from kinelens.report.saliency import overlay
from kinelens.results import Frame, Result, Segment
from kinelens.tasks.events.formats import likeliest
from kinelens.tasks.people.formats import likely_actions, likely_attributes

_LONGEST_SIDE = 1920
_TICKS_A_SECOND = 90_000
_MOST_BANNERS = 8


def write_annotated(result: Result, path: Path) -> None:
    """H.264 without sound. Every frame keeps its time, and shows what the image tasks saw last."""
    times, scale, drawn, last = [frame.time for frame in result.frames], None, None, -1
    waiting, active = sorted(result.segments, key=lambda segment: -segment.start), list[Segment]()
    with (
        Video(Path(result.source), threads=0) as video,
        staged_file(path) as file,
        av.open(file, "w", "mp4") as output,
    ):
        stream = output.add_stream("libx264", options={"preset": "veryfast"})
        codec = stream.codec_context
        codec.pix_fmt, codec.time_base = "yuv420p", Fraction(1, _TICKS_A_SECOND)
        for time, frame in video.frames():
            if scale is None:
                shrink = max(1, max(size := displayed_size(frame, video.pixel_aspect)) / _LONGEST_SIDE)
                codec.height, codec.width = (2 * max(1, round(side / shrink / 2)) for side in size)
                scale = Scaler(codec.height, codec.width)
            while waiting and waiting[-1].start <= time:
                active.append(waiting.pop())
            active, place = (
                [segment for segment in active if time < segment.end],
                bisect_right(times, time + 1e-3),
            )
            if drawn is None or drawn[0] != (active, place):
                seen = result.frames[place - 1] if place else None
                drawn = (list(active), place), _layer(result, active, seen, (codec.width, codec.height))
            (picture := Image.fromarray(scale(frame))).paste(drawn[1], mask=drawn[1])
            shown = av.VideoFrame.from_image(picture)
            shown.pts = last = max(last + 1, round(time * _TICKS_A_SECOND))
            shown.time_base = Fraction(1, _TICKS_A_SECOND)
            output.mux(stream.encode(shown))
        output.mux(stream.encode())


def _layer(
    result: Result, segments: Sequence[Segment], seen: Frame | None, size: tuple[int, int]
) -> Image.Image:
    heat = seen and seen.heat
    layer = overlay(heat).resize(size, Image.Resampling.BILINEAR) if heat else Image.new("RGBA", size)
    pen, unit = ImageDraw.Draw(layer), max(11, max(size) // 45)
    font = ImageFont.load_default(unit)

    def tag(words: str, x: float, y: float, colour: str) -> None:
        width = pen.textlength(words := printable(words), font) + 0.6 * unit
        x, y = max(0, min(x, size[0] - width)), max(0, min(y, size[1] - 1.4 * unit))
        pen.rectangle((x, y, x + width, y + 1.4 * unit), colour)
        pen.text((x + 0.3 * unit, y + 0.1 * unit), words, "white", font)

    for number, person in enumerate(seen.people if seen else ()):
        box, colour = [side * size[0] / result.width for side in person.box], COLOURS[number % len(COLOURS)]
        pen.rectangle(box, outline=colour, width=max(1, unit // 6))
        for row, label in enumerate([*likely_actions(person), *likely_attributes(person)][:3]):
            tag(label, box[0], box[1] + 1.4 * unit * row, colour)
    for row, segment in enumerate(sorted(segments, key=lambda segment: -segment.score)[:_MOST_BANNERS]):
        colour = COLOURS[result.timeline.labels.index(segment.label) % len(COLOURS)]
        tag(f"{segment.label} {segment.score:.2f}", 0, 1.5 * unit * row, colour)
    if seen and seen.events:
        tag("{} {:.2f}".format(*next(iter(likeliest(seen).items()))), 0, size[1], "#1c2128")
    return layer
