"""A local file that names another file or an address gets neither opened, by any way in."""

import ctypes
import os
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from types import SimpleNamespace

import av
import pytest

import kinelens
from kinelens.errors import MediaError
from tests.find.scenes import film
from tests.service.released import BUNDLES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="inotify tells whether a file was opened")

BUNDLE = BUNDLES["find"]
_IN_OPEN = 0x20


def hls(target):
    return (
        f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n"
    )


def dash(target):
    return (
        '<?xml version="1.0"?><MPD xmlns="urn:mpeg:dash:schema:mpd:2011" type="static" '
        'profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" mediaPresentationDuration="PT1S"><Period>'
        '<AdaptationSet contentType="video"><Representation id="0" mimeType="video/mp4" bandwidth="1">'
        f"<BaseURL>{target}</BaseURL></Representation></AdaptationSet></Period></MPD>"
    )


def box(kind, content):
    return struct.pack(">I", 8 + len(content)) + kind + content


def referring_movie(movie, name):
    """Its index, with a QuickTime alias in the place of the mark that says "the data is in this file"."""
    path = f"folder:{name}".encode()
    path += b"\0" * (len(path) % 2)
    record = bytes(10 + 28 + 12 + 64 + 16) + struct.pack(">hh", 1, 1) + bytes(16)
    alias = box(b"alis", bytes(4) + record + struct.pack(">hH", 2, len(path)) + path + b"\xff\xff\0\0")

    def rebuilt(content):
        while content:
            size, kind = struct.unpack(">I4s", content[:8])
            inner, content = content[8:size], content[size:]
            if kind in (b"moov", b"trak", b"mdia", b"minf", b"dinf"):
                inner = b"".join(rebuilt(inner))
            yield box(kind, struct.pack(">II", 0, 1) + alias if kind == b"dref" else inner)

    return b"".join(rebuilt(movie))


@pytest.fixture
def trap(tmp_path):
    """Playlists that lead to a private video and to a loopback server, and whether either was reached."""
    private, calls = film(tmp_path / "private.mp4", 1, [(0, 1, "red")], rate=4), []
    movie, libc = private.read_bytes(), ctypes.CDLL(None)
    watcher = libc.inotify_init1(os.O_NONBLOCK)
    assert libc.inotify_add_watch(watcher, bytes(private), _IN_OPEN) >= 0

    def serve():
        with suppress(OSError):
            while True:
                connection, _ = server.accept()
                calls.append("connected")
                connection.close()

    def reached():
        with suppress(BlockingIOError):
            calls.append(os.read(watcher, 4096) and "opened")
        return {calls.pop() for _ in range(len(calls))}

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        port = server.getsockname()[1]
        address = f"http://127.0.0.1:{port}/a.mp4"
        contents = {
            "file.m3u8": hls(private),
            "address.m3u8": hls(address),
            "file.mpd": dash(f"file://{private}"),
            "address.mpd": dash(address),
            "file.ffconcat": f"ffconcat version 1.0\nfile {private.name}\n",
            "address.sdp": f"v=0\nc=IN IP4 127.0.0.1\nm=video {port} RTP/AVP 33\n",
            "file.mov": referring_movie(movie, private.name),
        }
        files = []
        for name, content in contents.items():
            for path in (tmp_path / name, tmp_path / f"{name}.mp4"):
                path.write_bytes(content.encode() if isinstance(content, str) else content)
                files.append(path)
        yield SimpleNamespace(files=files, reached=reached)
        server.shutdown(socket.SHUT_RDWR)
    os.close(watcher)


# PyAV's own FFmpeg cannot read DASH, but a system's may.
@pytest.mark.parametrize("name", ["file.m3u8", "address.m3u8", "file.ffconcat", "file.mov"])
def test_a_decoder_with_no_guard_would_follow_them(trap, tmp_path, name):
    options = {"protocol_whitelist": "file,http,tcp", **({"enable_drefs": "1"} if "mov" in name else {})}
    with suppress(av.FFmpegError):
        av.open(tmp_path / name, container_options=options).close()
    assert trap.reached() == {"opened" if name.startswith("file") else "connected"}


def test_running_streaming_and_scoring(trap, tmp_path, cli):
    model = kinelens.load(BUNDLE, backend="onnxruntime")
    for path in trap.files:
        assert cli("run", BUNDLE, path)[0] == 1
        assert cli("run", BUNDLES["saliency"], path, "--backend", "onnxruntime")[0] == 1
        with pytest.raises(MediaError):
            kinelens.find(path, "red", model=BUNDLE) if "mov" not in path.name else model(path)
        with pytest.raises(MediaError):
            list(model.stream(path))
    (tmp_path / "labels.csv").write_text("".join(f"{path.name},0,1,red\n" for path in trap.files))
    assert len(kinelens.evaluate(model, tmp_path / "labels.csv").failures) == len(trap.files)
    assert not trap.reached()


def test_a_pipe(trap, tmp_path):
    model = kinelens.load(BUNDLE, backend="onnxruntime")
    for path in trap.files:
        content = path.read_bytes()
        path.unlink()
        os.mkfifo(path)
        threading.Thread(target=path.write_bytes, args=[content], daemon=True).start()
        with pytest.raises(MediaError):
            list(model.stream(path))
    assert not trap.reached()


def test_standard_input(trap, tmp_path):
    with (tmp_path / "address.m3u8").open() as playlist:
        command = [sys.executable, "-m", "kinelens", "run", BUNDLE, "-"]
        ended = subprocess.run(command, stdin=playlist, capture_output=True, text=True, cwd=tmp_path)
    assert "gave no video" in ended.stderr
    assert not trap.reached()


def test_training_and_calibrating(trap, tmp_path):
    from kinelens_export.precision.samples import samples_for

    (tmp_path / "labels.csv").write_text("".join(f"{path.name},0,1,red\n" for path in trap.files))
    with pytest.raises(kinelens.KinelensError, match="not a video"):
        kinelens.train("locate", tmp_path / "labels.csv", tmp_path / "checkpoint")
    bundle = kinelens.load(BUNDLE, backend="onnxruntime").bundle
    for path in trap.files:
        with pytest.raises(MediaError):
            samples_for(bundle, bundle.manifest.encoders["colours"], [path], 1, 1)
        with pytest.raises(kinelens.KinelensError):
            kinelens.export(BUNDLE, tmp_path / "new", calibrate=path)
    assert not trap.reached()
