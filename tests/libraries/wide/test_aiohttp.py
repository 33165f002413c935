import asyncio
import copy
import pickle

import pytest

import shims

from ..handles import activated, copied
from . import needs, servers
from .servers import KEY, assert_all_differ, assert_credential_stays_out

pytestmark = needs("aiohttp")
active = activated("aiohttp")
STORED = {"error": ("error('dummy')", "x.status, str(x.request_info.url), list(x.request_info.headers.items())")}


class Moved(servers.Echo):
    def do_GET(self):
        if self.path not in ("/old", "/busy"):
            return super().do_GET()
        self.send_response(302 if self.path == "/old" else 503)
        self.send_header("Location", "/busy")
        self.send_header("Retry-After", "7")
        self.send_header("Content-Length", "0")
        self.end_headers()


server = servers.fixture(Moved)


def error(key):
    import aiohttp
    import multidict
    import yarl

    headers = multidict.CIMultiDictProxy(multidict.CIMultiDict([("A", "1"), ("a", "2"), ("X-Api-Key", key)]))
    url = yarl.URL(f"http://127.0.0.1:9/a%20b?api_key={key}")
    return aiohttp.ClientResponseError(aiohttp.RequestInfo(url, "GET", headers, url), (), status=503, headers=headers)


def in_session(action, **options):
    import aiohttp

    async def run():
        async with aiohttp.ClientSession(**options) as session:
            return await action(session)

    return asyncio.run(run())


def test_an_error_travels_with_its_headers_and_redirects(active, server, project, monkeypatch):
    import aiohttp
    import cloudpickle

    monkeypatch.setenv("SOME_KEY", KEY)
    response = in_session(lambda session: session.get(f"{server.url}/old"), headers={"Authorization": f"Bearer {KEY}"})
    with pytest.raises(aiohttp.ClientResponseError) as caught:
        response.raise_for_status()
    data = cloudpickle.dumps(caught.value)
    assert KEY.encode() not in data
    (project.root / "error").write_bytes(data)
    script = """
        import json, pickle
        error = pickle.load(open("error", "rb"))
        (moved,) = error.history
        sent = error.request_info.headers["authorization"]
        print(json.dumps([error.status, error.headers["retry-after"], sent, moved.status, moved.url.path, repr(error)]))
    """
    assert project.run(script) == [503, "7", f"Bearer {KEY}", 302, "/old", repr(caught.value)]


def test_credentials_stay_out(active, monkeypatch):
    assert_credential_stays_out(error, lambda x: x.headers["x-api-key"], monkeypatch)
    assert_credential_stays_out(error, lambda x: str(x.request_info.real_url), monkeypatch)
    request = error(KEY).request_info
    assert copied(request) == copy.copy(request) == request


def test_a_proxy_stays_a_view(active):
    import multidict

    for kind in ("MultiDict", "CIMultiDict"):
        entries = getattr(multidict, kind)(a="1")
        entries, proxy = copied((entries, getattr(multidict, f"{kind}Proxy")(entries)))
        before = shims.fingerprint(proxy)
        entries.add("a", "2")
        assert proxy.getall("a") == ["1", "2"] and shims.fingerprint(proxy) != before


def test_a_response_travels_once_it_is_read(active, server):
    async def fetch(session):
        response = await session.get(f"{server.url}/a")
        with pytest.raises(shims.ShimsError, match="has not been read"):
            pickle.dumps(response)
        await response.read()
        return copied(response)

    response = in_session(fetch)
    assert asyncio.run(response.json())["path"] == "/a" and asyncio.run(response.read()) == response._body


def test_a_session_counts_by_its_settings_and_does_not_pickle(active, server):
    import aiohttp

    async def key(session):
        before = shims.fingerprint(session)
        async with session.get(server.url) as response:
            await response.read()
        assert shims.fingerprint(session) == before
        with pytest.raises(shims.ShimsError, match="event loop"):
            pickle.dumps(session)
        return before

    timeout = aiohttp.ClientTimeout(60)
    options = [{}, {"headers": {"Accept": "a"}}, {"cookies": {"a": "1"}}, {"cookies": {"a": "2"}}, {"timeout": timeout}]
    assert_all_differ(*(in_session(key, **each) for each in options))
    assert in_session(key, headers={"Authorization": "a"}) == in_session(key, headers={"Authorization": "b"})
