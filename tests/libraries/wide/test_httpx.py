import asyncio
import base64
import copy
import pickle
import ssl

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_subclass_travels, copied
from . import needs, servers
from .servers import KEY, assert_all_differ, assert_credential_stays_out

pytestmark = needs("httpx")
active = activated("httpx")
server = servers.fixture(servers.Echo)
STORED = {
    "client": (
        "client('http://me:word@127.0.0.1:9', cookies={'a': 'b'}, auth=('me', 'word'), proxy='http://127.0.0.1:9')",
        "(str(x.base_url), dict(x.cookies), x.auth._auth_header, len(x._mounts))",
    )
}


def client(url="http://127.0.0.1:9", kind="Client", **options):
    import httpx

    return getattr(httpx, kind)(base_url=url, **{"verify": False, "trust_env": False, **options})


def get(client):
    async def once():
        return (await client.get("x")).json()

    return asyncio.run(once()) if hasattr(client, "aclose") else client.get("x").json()


def stamp(request):
    request.headers["stamp"] = "1"


def test_without_shims_a_client_does_not_pickle(project):
    assert "TypeError" in project.python("-c", "import httpx, pickle; pickle.dumps(httpx.Client())", status=1).stderr


def test_a_copy_makes_the_same_request(server):
    url = server.url
    check(
        lambda: client(url, verify=True),
        use=get,
        different=[
            lambda: client(url + "/v2", headers={"X-Max-Tokens": "1"}, params={"a": [1, 2]}, cookies={"lang": "de"}),
            lambda: client(url, "AsyncClient"),
            lambda: client(url, auth=("me", "word"), event_hooks={"request": [stamp]}),
            lambda: client("http://127.0.0.1:9", proxy=url.replace("//", "//me:word@")),
        ],
    )


def test_each_option_and_later_change_counts(active):
    import httpx

    changed = client()
    changed.headers["X-Model"] = "b"
    options = [{"timeout": 1}, {"follow_redirects": True}, {"cookies": {"a": "1"}}, {"cookies": {"a": "2"}}]
    options += [{"auth": ("a", "x")}, {"auth": ("b", "x")}, {"headers": {"X-Model": "a"}}, {"params": {"key": "a"}}]
    options += [{"transport": httpx.HTTPTransport(verify=False, retries=2)}, {"verify": True}]
    assert_all_differ(client(), changed, *(client(**each) for each in options))
    assert copied(changed).headers["X-Model"] == "b"


@pytest.mark.parametrize("place", ["header", "parameter", "auth", "url", "proxy"])
def test_a_credential_stays_out(active, server, monkeypatch, place):
    def make(key):
        with_login = server.url.replace("//", f"//me:{key}@")
        options = {
            "header": {"headers": {"Authorization": f"Bearer {key}"}},
            "parameter": {"params": {"api_key": key}},
            "auth": {"auth": ("me", key)},
            "proxy": {"proxy": with_login},
        }
        return client(with_login if place == "url" else server.url, **options.get(place, {}))

    def read(client):
        request = get(client)
        logins = [value[6:] for value in request["headers"].values() if value.startswith("Basic ")]
        return str([request, *map(base64.b64decode, logins)])

    assert_credential_stays_out(make, read, monkeypatch)


def test_cookies_from_the_server_travel_and_a_closed_client_stays_closed(active, server):
    with client(server.url) as used:
        used.get("cookie")
        assert get(copied(used))["headers"]["cookie"] == "visit=1"
    assert copied(used).is_closed


def test_an_ssl_context_is_keyed_but_not_pickled(active):
    given = client(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    assert_all_differ(given, client())
    with pytest.raises(shims.ShimsError, match="SSLContext"):
        pickle.dumps(given)
    assert copy.copy(given)._transport is given._transport


def test_a_subclass_and_a_mock_transport_travel(active):
    import httpx

    class Tagged(httpx.Client):
        def __init__(self, tag):
            super().__init__(transport=httpx.MockTransport(lambda request: httpx.Response(204)), trust_env=False)
            self.tag = tag

    assert_subclass_travels(Tagged, lambda client: client.get("http://127.0.0.1:9").status_code)


def test_a_client_from_before_activation_is_keyed_and_says_why_it_does_not_pickle(project):
    script = "import httpx, pickle; c = httpx.Client(verify=False); import shims.auto; shims.fingerprint(c); print(1)"
    done = project.python("-c", f"{script}; pickle.dumps(c)", status=1)
    assert done.stdout == "1\n" and "before shims was active" in done.stderr


def test_a_key_in_a_place_that_counts_stays_out_of_the_pickle(active, server, monkeypatch):
    import httpx

    def clients(key):
        options = [{"headers": {"X-Vendor-Token": key}}, {"params": {"key": key}}, {"cookies": {"session": key}}]
        options += [{"auth": (key, "X")}, {"auth": httpx.DigestAuth(key, "X")}]
        login = server.url.replace("//", f"//{key}:X@")
        return [client(login), client(proxy=login), *(client(server.url, **each) for each in options)]

    monkeypatch.setenv("SOME_KEY", KEY)
    assert_all_differ(*clients(KEY), *clients(KEY.upper()))
    for each in clients(KEY):
        assert KEY.encode() not in pickle.dumps(each) and get(copied(each)) == get(each)


def test_cookies_travel_by_themselves(active):
    assert dict(copied(client(cookies={"a": "b"}).cookies)) == {"a": "b"}


def test_a_copy_in_another_folder_has_the_same_socket(active, tmp_path, monkeypatch):
    import httpx

    data = pickle.dumps(httpx.HTTPTransport(verify=False, uds="api.sock"))
    monkeypatch.chdir(tmp_path.parent)
    assert pickle.loads(data)._pool._uds == str(tmp_path / "api.sock")


def test_headers_keep_their_key_when_they_are_read(active):
    import httpx

    headers = httpx.Headers({"Accept": "text/csv"})
    before = shims.fingerprint(headers)
    assert headers["accept"] and shims.fingerprint(headers) == before
    headers.encoding = "utf-16"
    assert shims.fingerprint(headers) != before
