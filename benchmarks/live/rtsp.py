"""GStreamer's RTSP server, as a camera that can be switched off and on."""

import subprocess
from pathlib import Path

SYSTEM_PYTHON = "/usr/bin/python3"


class Camera:
    """Each connection sees the video from its start."""

    def __init__(self, video: Path, password: str = "") -> None:
        self._video, self._password, self.port = video, password, "0"
        self.start()

    @property
    def url(self) -> str:
        return f"rtsp://{f'viewer:{self._password}@' if self._password else ''}127.0.0.1:{self.port}/camera"

    def start(self) -> None:
        command = [
            SYSTEM_PYTHON,
            str(Path(__file__).with_name("serve.py")),
            str(self._video),
            self.port,
            self._password,
        ]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout is not None
        if not (port := self.process.stdout.readline().strip()).isdigit():
            raise OSError("The RTSP server did not start. .ci/run lists the packages that it needs.")
        self.port = port

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()
