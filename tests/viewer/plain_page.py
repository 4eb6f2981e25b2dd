"""A page without a browser: it speaks viser's protocol, and draws nothing."""

import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import msgspec
import numpy as np
import viser
import zstandard
from websockets.sync.client import connect

from volucap_gs.viewer.splat_buffer import SPLAT_DTYPE

TIMEOUT = 120
_CAMERA = {"wxyz": [0, 1, 0, 0], "position": [0, 1, 4], "look_at": [0, 1, 0], "up_direction": [0, 1, 0], "fov": 0.6}


class PlainPage:
    def __init__(self, link):
        self._link, self.received, self.frames, self.sends_acks = link, [], [], True
        self.send("ViewerCameraMessage", **_CAMERA, near=0.01, far=100, image_height=60, image_width=40)

    def send(self, kind, **fields):
        self._link.send(msgspec.msgpack.encode({"type": kind, **fields}))

    def _receive(self, timeout):
        data = self._link.recv(timeout)
        end = 16 + int.from_bytes(data[8:16], "little")
        batch = msgspec.msgpack.decode(zstandard.decompress(data[16:end]))
        for message in batch["messages"]:
            self.received.append(message)
            if message["type"] == "LocalStorageGetItemRequestMessage" and self.sends_acks:
                self.send(
                    "LocalStorageGetItemResponseMessage", request_uuid=message["request_uuid"], value=None, error=None
                )
            if stored := message.get("updates", {}).get("buffer"):
                lengths, start = batch["binaryBufferLengths"], end + -end % 8
                start += sum(length + -length % 8 for length in lengths[: stored["__binary_index"]])
                rows = np.frombuffer(
                    data, SPLAT_DTYPE, lengths[stored["__binary_index"]] // SPLAT_DTYPE.itemsize, start
                )
                self.frames.append(rows[rows["rgba"][:, 3] > 0])

    def wait_for(self, find):
        while not (found := find()):
            self._receive(TIMEOUT)
        return found

    def listen(self, seconds):
        """Until nothing has come for this long."""
        try:
            while True:
                self._receive(seconds)
        except TimeoutError:
            pass

    def of_kind(self, kind):
        return [message for message in self.received if message["type"] == kind]

    def control(self, label):
        return self.wait_for(lambda: [each for each in self.received if each.get("props", {}).get("label") == label])[
            -1
        ]

    def updated(self, label, name):
        """A property of a control, once an update has set it."""
        uuid = self.control(label)["uuid"]

        def values():
            updates = (each.get("updates", {}) for each in self.received if each.get("uuid") == uuid)
            return [each[name] for each in updates if name in each]

        return self.wait_for(values)[-1]

    def set(self, label, value=True):
        self.send("GuiUpdateMessage", uuid=self.control(label)["uuid"], updates={"value": value})

    def next_frame(self, label=None, value=True):
        """The first frame that has not come yet, after setting this control."""
        count = len(self.frames)
        if label:
            self.set(label, value)
        return self.wait_for(lambda: self.frames[count:])[0]

    def download(self, label):
        count = len(self.of_kind("FileTransferPart"))
        self.set(label)
        (part,) = self.wait_for(lambda: self.of_kind("FileTransferPart")[count:])
        return self.of_kind("FileTransferStartDownload")[-1]["filename"], part["content"]


@contextmanager
def plain_page(url, origin=None, name="127.0.0.1"):
    """It always connects to loopback: `name` and `origin` are only what it says in its headers."""
    port, protocols = urlsplit(url).port, [f"viser-v{viser.__version__}"]
    options = {"origin": origin or f"http://{name}:{port}", "subprotocols": protocols, "open_timeout": TIMEOUT}
    with (
        socket.create_connection(("127.0.0.1", port)) as sock,
        connect(f"ws://{name}:{port}", sock=sock, max_size=None, max_queue=None, **options) as link,
    ):
        yield PlainPage(link)
