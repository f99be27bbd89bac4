"""Who may talk to the viewer's server, and about what. Every connection is to 127.0.0.1."""

import contextlib
import http.client
import socket
import threading
from unittest import mock

import pytest

viser = pytest.importorskip("viser")
import msgspec  # noqa: E402
import websockets.asyncio.server  # noqa: E402
from websockets.sync.client import connect  # noqa: E402

from pointops.models.display.server import start_server  # noqa: E402

PROTOCOL = f"viser-v{viser.__version__}"
UPGRADE = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
UPGRADE |= {"Sec-WebSocket-Key": 22 * "A" + "==", "Sec-WebSocket-Protocol": PROTOCOL}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module", autouse=True)
def tunnel():
    """Stands in for viser's public relay, and contacts nothing."""
    stand_in = mock.Mock(side_effect=RuntimeError("a stand-in for the tunnel"))
    with (
        mock.patch("viser._tunnel.ViserTunnel", stand_in),
        mock.patch("viser._viser.ViserTunnel", stand_in),
    ):
        yield stand_in


@pytest.fixture(scope="module")
def server():
    server = start_server(free_port())
    yield server
    server.stop()


def ask(port, headers, path="/"):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as client:
        client.request("GET", path, headers={k: v for k, v in headers.items() if v is not None})
        return client.getresponse()


@pytest.mark.parametrize(
    ("host", "origin", "is_served"),
    [
        ("127.0.0.1:{}", "http://127.0.0.1:{}", True),
        ("localhost:{}", "http://localhost:{}", True),
        ("127.0.0.1:{}", None, True),
        ("localhost:7", "http://localhost:7", True),  # through ssh -L
        ("[::1]:7", "http://[::1]:7", True),
        ("127.0.0.1:{}", "https://other.example", False),
        ("127.0.0.1:{}", "http://127.0.0.1:7", False),
        ("localhost:{}", "http://localhost", False),
        ("127.0.0.1:{}", "null", False),
        ("127.0.0.1:{}", "", False),
        ("other.example:{}", "http://other.example:{}", False),  # a name rebound to 127.0.0.1
        ("other.example:{}", None, False),
        ("localhost.other.example:{}", None, False),
    ],
)
def test_only_its_own_page_is_served(server, host, origin, is_served):
    port = server.get_port()
    headers = {"Host": host.format(port), "Origin": origin and origin.format(port)}
    statuses = ask(port, headers).status, ask(port, headers | UPGRADE).status
    assert statuses == ((200, 101) if is_served else (403, 403))


def test_a_link_cannot_point_the_page_elsewhere_or_frame_it(server):
    for query in ("websocket=ws://127.0.0.1:7", "playbackPath=data:,", "fixedDpr=1&websocket=x"):
        assert ask(server.get_port(), {}, f"/?{query}").status == 403
    policy = ask(server.get_port(), {}).headers["Content-Security-Policy"]
    assert "default-src 'self'" in policy and "frame-ancestors 'none'" in policy


def test_strangers_are_refused_from_the_first_moment(monkeypatch):
    statuses, start = [], viser.infra.WebsockServer.start

    def start_and_knock(self):
        start(self)
        statuses.append(ask(self._port, UPGRADE | {"Origin": "null"}).status)

    monkeypatch.setattr(viser.infra.WebsockServer, "start", start_and_knock)
    start_server(free_port()).stop()
    assert statuses == [403]


def test_a_viser_that_gets_round_the_checks_is_stopped(monkeypatch):
    serve, build, port = websockets.asyncio.server.serve, viser.ViserServer, free_port()

    def build_unchecked(*arguments, **options):
        with mock.patch.object(websockets.asyncio.server, "serve", serve):
            return build(*arguments, **options)

    monkeypatch.setattr(viser, "ViserServer", build_unchecked)
    with pytest.raises(RuntimeError, match="cannot be closed to other sites"):
        start_server(port)
    with pytest.raises(ConnectionError):
        ask(port, {})


def requests_for_a_tunnel_that_arrive(server):
    """Messages are handled in order, so the request has had its turn when the next arrives."""
    requests, followed = [], threading.Event()
    listen = server._websock_server.register_handler
    listen(viser._messages.ShareUrlRequest, lambda _, message: requests.append(message))
    listen(viser._messages.GuiUpdateMessage, lambda *_: followed.set())
    address = f"ws://127.0.0.1:{server.get_port()}"
    with connect(address, subprotocols=[PROTOCOL], proxy=None) as page:
        page.send(msgspec.msgpack.encode({"type": "ShareUrlRequest"}))
        page.send(msgspec.msgpack.encode({"type": "GuiUpdateMessage", "uuid": "", "updates": {}}))
        assert followed.wait(60)
    return len(requests)


def test_the_page_cannot_open_a_tunnel(server, tunnel):
    assert requests_for_a_tunnel_that_arrive(server) == 0
    tunnel.assert_not_called()

    plain = viser.ViserServer("127.0.0.1", free_port(), verbose=False)
    plain.request_share_url = mock.Mock()
    try:
        assert requests_for_a_tunnel_that_arrive(plain) == 1
    finally:
        plain.stop()
