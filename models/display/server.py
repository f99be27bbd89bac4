"""A viser server that talks only to its own page, and only about the scene.

viser has no setting for this, so the checks go into the websockets server as viser makes it.
"""

import contextlib
import http.client
import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from unittest import mock

import msgspec
import viser
import websockets.asyncio.server
from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

HOST = "127.0.0.1"
# Any other name is one that a site has pointed here. The port may be any, as after `ssh -L`.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?")
# With others, a link could have the page load a script from elsewhere, and run it as our own.
_HARMLESS_QUERY = re.compile(r"(fixedDpr=[0-9.]+)?")
_PAGE_POLICY = (
    "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"
)
_OBEYED = {  # and not, for one, the request for a public tunnel
    "GuiUpdateMessage",
    "TransformControlsDragEndMessage",
    "TransformControlsDragStartMessage",
    "TransformControlsUpdateMessage",
    "ViewerCameraMessage",
}


def start_server(port: int) -> viser.ViserServer:
    """On that port or the next free one. The checks are in place before it listens."""
    serve = websockets.asyncio.server.serve

    def serve_privately(*arguments: Any, **options: Any) -> Any:
        options["process_request"] = _guarded(options.get("process_request"))
        options["create_connection"] = _FilteredConnection
        return serve(*arguments, **options)

    with mock.patch.object(websockets.asyncio.server, "serve", serve_privately):
        server = viser.ViserServer(HOST, port, label="pointops", verbose=False)
    if not _refuses_strangers(server.get_port()):  # until now it has nothing to show
        server.stop()
        raise RuntimeError(f"viser {viser.__version__} cannot be closed to other sites")
    return server


def _guarded(serve_page: Callable[..., Response | None] | None) -> Callable[..., Response | None]:
    def answer(connection: ServerConnection, request: Request) -> Response | None:
        if not _is_from_own_page(request):
            return connection.respond(HTTPStatus.FORBIDDEN, "Only the viewer's page may connect.\n")
        response = serve_page(connection, request) if serve_page else None
        if response is not None:
            response.headers["Content-Security-Policy"] = _PAGE_POLICY
        return response

    return answer


def _is_from_own_page(request: Request) -> bool:
    """A browser names the origin of every websocket. Without one, it is a program or a visit."""
    hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
    if len(hosts) != 1 or not _LOCAL_HOST.fullmatch(hosts[0]):
        return False
    query = request.path.partition("?")[2]
    return origins in ([], [f"http://{hosts[0]}"]) and bool(_HARMLESS_QUERY.fullmatch(query))


class _FilteredConnection(ServerConnection):
    async def recv(self, decode: bool | None = None) -> Any:
        while True:
            message = await super().recv(decode=False)
            if msgspec.msgpack.decode(message)["type"] in _OBEYED:
                return message


def _refuses_strangers(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=60)) as connection:
        connection.request("GET", "/", headers={"Origin": "null", "Upgrade": "websocket"})
        return connection.getresponse().status == HTTPStatus.FORBIDDEN
