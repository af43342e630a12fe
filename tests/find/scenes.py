"""Small videos of coloured squares on a textured ground."""

import numpy as np

from benchmarks.footage import write_video

COLOURS = {"red": (255, 0, 0), "blue": (0, 0, 255)}
GROUND = (
    np.random.default_rng(0).integers(90, 160, (18, 32, 1), np.uint8).repeat(10, 0).repeat(10, 1).repeat(3, 2)
)


def picture(*colours, side=60, at=(40, 40)):
    pixels = GROUND.copy()
    for colour in colours:
        top, left = at[0], at[1] + 150 * (colour == "blue")
        pixels[top : top + side, left : left + side] = COLOURS[colour]
    return pixels


def film(path, seconds, events, rate=20, codec="libx264", **square):
    """`events` are (start, end, colour)."""
    frames = (
        picture(*(colour for start, end, colour in events if start <= index / rate < end), **square)
        for index in range(round(seconds * rate))
    )
    return write_video(path, frames, rate, codec=codec)


def spans(result):
    return [(segment.start, segment.end, segment.label) for segment in result.segments]


def assert_found(result, events, tolerance=0.13):
    assert [label for *_, label in spans(result)] == [label for *_, label in events]
    np.testing.assert_allclose(
        [span[:2] for span in spans(result)], [event[:2] for event in events], atol=tolerance
    )
