"""A private web server for the viewer's page. It answers that page alone."""

import ipaddress
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np
from flask import Flask, Response, request
from pydantic import ValidationError
from werkzeug.serving import WSGIRequestHandler, make_server

from volucap_gs.core.errors import UserError
from volucap_gs.scene.splats import Splats, drawable, sanitized
from volucap_gs.web.page import page_parts

_MAX_REQUEST_BYTES = 1 << 20
_MAX_PORT, _PORTS_TRIED = 65535, 100


class Address(NamedTuple):
    url: str
    is_public: bool


def _refusal(text: str, status: int) -> Response:
    return Response(text.encode(errors="replace"), status, mimetype="text/plain")


def page_app(title: str, attributes: Mapping[str, str]) -> Flask:
    """It serves the page, and gives an error as a sentence for the page to show."""
    app, page = Flask(__name__, static_folder=None), "".join(page_parts("studio", title, attributes))
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
    app.add_url_rule("/", "page", lambda: page)
    for kind in (UserError, OSError):
        app.register_error_handler(kind, lambda error: _refusal(str(error), 422))
    app.register_error_handler(ValidationError, lambda _: _refusal("The viewer cannot use this request.", 400))
    return app


def splats_response(splats: Splats) -> Response:
    """The count and the SH degree, then each array, all in 32 bits."""
    splats = sanitized(drawable(splats))  # training may be diverging
    arrays = splats.means, splats.log_scales, splats.quats_wxyz, splats.opacity_logits, splats.sh
    parts = [np.array([len(splats), splats.sh_degree], "<u4"), *(np.asarray(each, "<f4") for each in arrays)]
    return Response([part.tobytes() for part in parts], mimetype="application/octet-stream")


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _keep_private(app: Flask, is_public: bool) -> None:
    """Any site can send requests to this computer, also under a name of its own, by DNS rebinding."""

    @app.before_request
    def refuse_other_sites() -> Response | None:
        is_own_origin = urlsplit(request.origin or request.host_url).netloc == request.host
        is_own_name = is_public or _is_loopback(urlsplit(request.host_url).hostname)
        return None if is_own_origin and is_own_name else _refusal("The viewer answers its own page alone.", 403)

    @app.after_request
    def forbid_embedding(response: Response) -> Response:
        response.headers.update({"Cross-Origin-Resource-Policy": "same-origin", "X-Content-Type-Options": "nosniff"})
        response.headers.update({"Cache-Control": "no-store", "X-Frame-Options": "DENY"})
        return response


def _listener(host: str, port: int) -> socket.socket:
    """On the first free port from this one."""
    with suppress(ValueError):
        address = ipaddress.ip_address("127.0.0.1" if host.strip().lower() == "localhost" else host.strip(" []"))
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        for tried in (*range(port, min(port + _PORTS_TRIED, _MAX_PORT + 1)), 0):
            with suppress(OSError):
                return socket.create_server((str(address), tried), family=family)
    raise UserError(f"--host {host} is not an IP address of this computer: give one, or 0.0.0.0 for all.")


class _QuietHandler(WSGIRequestHandler):
    def log(self, *_: object) -> None:
        """The terminal is the job's."""


@contextmanager
def serving(host: str, port: int, app: Flask) -> Iterator[Address]:
    with _listener(host, port) as listener:
        ip, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(ip)
        _keep_private(app, not address.is_loopback)
        server = make_server(ip, port, app, threaded=True, request_handler=_QuietHandler, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        name = socket.gethostname() if address.is_unspecified else f"[{address}]" if address.version == 6 else address
        try:
            yield Address(f"http://{name}:{port}", not address.is_loopback)
        finally:
            server.shutdown()
