"""A private viser server. Each page has its own scene and thread, and nothing is broadcast."""

import io
import ipaddress
import queue
import socket
import threading
import warnings
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import viser
from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import Colour

_JOIN_SECONDS = 10  # for a page's thread to finish its frame or still, when the server stops


class Address(NamedTuple):
    url: str
    is_public: bool


class ClientSession:
    """One open page. Its UI events are queued, and handled in order on the page's own thread."""

    def __init__(self, client: viser.ClientHandle) -> None:
        self.client, self.is_closed = client, False
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    def callback(self, job: Callable[[Any], None]) -> Callable[[Any], Coroutine]:
        """Wraps `job` as a viser callback that passes it the control's value. Values set by the server are ignored."""

        async def enqueue(event: Any) -> None:
            if event.client is not None:
                self._jobs.put(partial(job, getattr(event.target, "value", None)))

        return enqueue

    def run_jobs(self, timeout: float | None) -> None:
        """Runs the queued jobs, waiting up to `timeout` seconds for the first."""
        with suppress(queue.Empty):
            job = self._jobs.get(timeout=timeout)
            while not self.is_closed:
                job()
                job = self._jobs.get_nowait()

    def wake(self) -> None:
        self._jobs.put(lambda: None)

    def end(self) -> None:
        self.is_closed = True
        self.wake()

    def add_lines(self, name: str, segments: NDArray, colour: Colour, pixels: float) -> viser.LineSegmentsHandle:
        return self.client.scene.add_line_segments(name, segments, colour, thickness=pixels, thickness_units="screen")

    def warn(self, error: Exception) -> None:
        self.client.add_notification("This cannot be shown", str(error), color="red", auto_close_seconds=12)


def set_value(control: Any, value: object) -> None:
    """mypy treats the value of viser's controls as read-only."""
    control.value = value


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class _Server(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Security override: viser would open a public tunnel for any page that asked, even with its button hidden."""

    def is_own_page(self, client: viser.ClientHandle) -> bool:
        """Checks Origin and Host: any site can open a WebSocket to this computer, also by DNS rebinding."""
        if (connection := self._websock_server._live_connections.get(client.client_id)) is None:
            return False
        assert connection.request
        host, origin = (connection.request.headers.get(name, "") for name in ("Host", "Origin"))
        is_by_own_name = _is_loopback(urlsplit(f"//{host}").hostname) or not _is_loopback(self.get_host())
        return urlsplit(origin).netloc == host and is_by_own_name


def _usable_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """viser would hang on an address that it cannot listen on."""
    try:
        address = ipaddress.ip_address("127.0.0.1" if host.strip().lower() == "localhost" else host.strip(" []"))
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        socket.create_server((str(address), 0), family=family).close()
    except (ValueError, OSError):
        raise UserError(f"--host {host} is not an IP address of this computer: give one, or 0.0.0.0 for all.") from None
    return address


def _run_session(session: ClientSession, serve_page: Callable[[ClientSession], None]) -> None:
    try:
        serve_page(session)
    except RuntimeError:
        if not session.is_closed:  # viser raises this when the page has closed
            raise


@contextmanager
def serving(host: str, port: int, serve_page: Callable[[ClientSession], None]) -> Iterator[Address]:
    """`serve_page` runs on a new thread for each page, and returns once the session is closed."""
    address = _usable_address(host)
    warnings.filterwarnings("ignore", "Queued a .* on a closed connection")  # a page may close at any moment
    with redirect_stdout(io.StringIO()):  # its banner
        server = _Server(str(address), port, verbose=False)
    server.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False, brand_color=(70, 140, 220))
    server.scene.set_up_direction("+y")
    server.scene.configure_environment_map(None)
    server.scene.configure_default_lights(enabled=False, cast_shadow=False)
    sessions: dict[int, tuple[ClientSession, threading.Thread]] = {}

    @server.on_client_connect
    async def _(client: viser.ClientHandle) -> None:
        if server.is_own_page(client):
            session = ClientSession(client)
            thread = threading.Thread(target=_run_session, args=(session, serve_page), daemon=True)
            sessions[client.client_id] = session, thread
            thread.start()

    @server.on_client_disconnect
    async def _(client: viser.ClientHandle) -> None:
        if client.client_id in sessions:
            sessions.pop(client.client_id)[0].end()

    name = socket.gethostname() if address.is_unspecified else f"[{address}]" if address.version == 6 else address
    try:
        yield Address(f"http://{name}:{server.get_port()}", not address.is_loopback)
    finally:
        for session, thread in list(sessions.values()):
            session.end()
            thread.join(_JOIN_SECONDS)
        with redirect_stdout(io.StringIO()):
            server.stop()
