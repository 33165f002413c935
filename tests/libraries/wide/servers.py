"""Servers on loopback that answer each request with what they were sent."""

import contextlib
import http.server
import json
import pickle
import socketserver
import threading

import pytest

import shims

KEY = "dummy-0123456789abcdef"


@contextlib.contextmanager
def serving(handler):
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler)
    server.daemon_threads, server.seen, server.port = True, [], server.server_address[1]
    server.url = f"http://127.0.0.1:{server.port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        request = {"path": self.path, "headers": {k.lower(): v for k, v in self.headers.items()}, "body": body}
        self.server.seen.append(request)
        answer = b"" if self.command in ("HEAD", "PUT") else json.dumps(request).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer)))
        if "cookie" in self.path + body:
            self.send_header("Set-Cookie", f"visit={len(self.server.seen)}; Path=/")
        self.end_headers()
        self.wfile.write(answer)

    do_HEAD = do_POST = do_PUT = do_GET

    def log_message(self, *args):
        pass


def fixture(handler):
    @pytest.fixture
    def server(monkeypatch):
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        with serving(handler) as running:
            yield running

    return server


def assert_all_differ(*objects):
    keys = list(map(shims.fingerprint, objects))
    assert [keys.index(key) for key in keys] == list(range(len(keys)))


def assert_credential_stays_out(make, read, monkeypatch, variable="SOME_KEY"):
    """``make(key)`` makes a client with a credential, and ``read(client)`` is a text that shows the one it uses."""
    client, other = make(KEY), KEY.replace("0123", "3210")
    assert shims.fingerprint(client) == shims.fingerprint(make(other))
    assert KEY not in f"{shims.explain(client)} {shims.explain(client).to_dict()}"
    assert KEY in read(pickle.loads(pickle.dumps(client)))
    monkeypatch.setenv(variable, KEY)
    data = pickle.dumps(client)
    assert KEY.encode() not in data
    monkeypatch.setenv(variable, other)
    assert other in read(pickle.loads(data))
    monkeypatch.delenv(variable)
