"""Serves an H.264 MP4 over RTSP on loopback, in real time. It needs the Python that has GStreamer."""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

if __name__ == "__main__":
    video, port, password = sys.argv[1:]
    Gst.init(None)
    server, factory = (
        GstRtspServer.RTSPServer(address="127.0.0.1", service=port),
        GstRtspServer.RTSPMediaFactory(),
    )
    factory.set_launch(
        f'( filesrc location="{video}" ! qtdemux ! rtph264pay name=pay0 pt=96 config-interval=-1 )'
    )
    if password:
        token, permissions, guard = (
            GstRtspServer.RTSPToken(),
            GstRtspServer.RTSPPermissions(),
            GstRtspServer.RTSPAuth(),
        )
        token.set_string("media.factory.role", "viewer")
        for right in ("access", "construct"):
            permissions.add_permission_for_role("viewer", f"media.factory.{right}", True)
        factory.set_permissions(permissions)
        guard.add_basic(GstRtspServer.RTSPAuth.make_basic("viewer", password), token)
        server.set_auth(guard)
    server.get_mount_points().add_factory("/camera", factory)
    server.attach(None)
    print(server.get_bound_port(), flush=True)
    GLib.MainLoop().run()
