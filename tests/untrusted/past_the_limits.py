"""Run as a program: brings each limit something far past it, with little memory, and prints each refusal."""

import json
import os
import resource
import struct
import sys
import zlib
from pathlib import Path

import av
import numpy as np
import scipy.io  # noqa: F401 (before the cap)
from PIL import Image

import kinelens
from kinelens import ops
from kinelens.evaluation.people.dataset import read_people
from kinelens.evaluation.saliency.dataset import read_gaze

SPARE_BYTES = 700_000_000
RELEASED = Path(__file__).parents[1]


def write(name, content=b"", size=None):
    """Past `content` it is a hole, which takes no disk."""
    (path := Path(name)).parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    os.truncate(path, size or path.stat().st_size)
    return path


def png(width, height):
    Image.new("RGB", (1, 1)).save("huge.png")
    content, header = (
        Path("huge.png").read_bytes(),
        b"IHDR" + struct.pack(">II5B", width, height, 8, 2, 0, 0, 0),
    )
    return write("huge.png", content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


def eight_days():
    with av.open("long.mkv", "w") as file:
        stream = file.add_stream("mjpeg", 1, width=16, height=16, pix_fmt="yuvj420p")
        for day in range(9):
            (frame := av.VideoFrame(16, 16, "yuvj420p")).pts = day * 86400
            file.mux(stream.encode(frame))
    return "long.mkv"


def features(rows):
    np.lib.format.open_memmap("long.npy", "w+", np.float32, (rows, 12))
    return "long.npy"


def matlab(kind, content):
    return write(
        "fixations.mat", b"MATLAB".ljust(124) + b"\0\1IM" + struct.pack("<II", kind, len(content)) + content
    )


def zeros_packed(megabytes):
    packer = zlib.compressobj(1)
    first, each = (packer.compress(bytes(10**6)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + each * (megabytes - 1)


def bundle_with_graph(size):
    write("large/manifest.json", (RELEASED / "find/released/format-1/manifest.json").read_bytes())
    return write("large/trunk.onnx", size=size).parent


def cases():
    find, locate, people = (
        kinelens.load(RELEASED / name, backend="onnxruntime", threads=1)
        for name in (
            "find/released/format-1",
            "locate/released/bundle-format-2",
            "people/released/bundle-format-3",
        )
    )
    truth = write("truth.csv", "a,0,9,run\n" * 10_000)
    many, picture = np.broadcast_to(np.float32([0, 1]), (2**30, 2)), np.zeros((8, 8, 3), np.uint8)
    cells = struct.pack("<10I", 6, 8, 1, 0, 5, 8, 2**15, 2**15, 1, 9) + b"fixations".ljust(16, b"\0")
    wide = "image,box," + ",".join(f"c{n}" for n in range(20_000)) + "\n" + "a\n" * 20_000
    return {
        "image pixels": lambda: people(png(30_000, 30_000)),
        "image side": lambda: people(np.broadcast_to(picture[:1, :1], (1, 100_000, 3))),
        "frame pixels": lambda: find(write("huge.y4m", "YUV4MPEG2 W16000 H16000 F25:1 C420\nFRAME\n")),
        "duration": lambda: find(eight_days()),
        "features": lambda: locate(features(100_000_000)),
        "boxes": lambda: people(picture, boxes=[[0, 0, 4, 4]] * 100_000),
        "segments": lambda: ops.temporal_nms(many, many[:, 0], 0.5),
        "operator output": lambda: ops.roi_align(np.ones((1, 512, 2, 2), "f4"), [[0, 0, 0, 1, 1]], 60_000),
        "annotations": lambda: kinelens.evaluate(truth, write("huge.csv", size=10**10)),
        "cells": lambda: read_people(write("wide.csv", wide)),
        "XML": lambda: read_people(write("huge.xml", size=10**10)),
        "MATLAB unpacked": lambda: read_gaze(matlab(15, zeros_packed(4000))),
        "MATLAB cells": lambda: read_gaze(matlab(14, cells)),
        "overlaps": lambda: kinelens.evaluate(write("found.csv", "a,0,9,run,1\n" * 10_000), truth),
        "manifest": lambda: kinelens.load(write("huge/manifest.json", size=10**10).parent),
        "graph": lambda: kinelens.load(bundle_with_graph(10**11), backend="onnxruntime"),
    }


def main():
    os.chdir(sys.argv[1])
    every, refusals = cases(), {}
    used = next(
        int(line.split()[1])
        for line in Path("/proc/self/status").read_text().splitlines()
        if "VmData" in line
    )
    resource.setrlimit(resource.RLIMIT_DATA, (1024 * used + SPARE_BYTES,) * 2)
    for name, case in every.items():
        try:
            case()
        except (kinelens.KinelensError, ValueError) as error:
            refusals[name] = str(error)
    print(json.dumps(refusals))


if __name__ == "__main__":
    main()
