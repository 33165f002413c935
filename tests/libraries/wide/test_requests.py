import copy
import functools
import pickle
import threading

import pytest

import shims
from shims.testing import check

from ..handles import activated, copied
from . import needs, servers
from .servers import KEY, assert_all_differ, assert_credential_stays_out

pytestmark = needs("requests")
active = activated("requests")
server = servers.fixture(servers.Echo)
STORED = {
    "added": ("session(base='http://127.0.0.1:9', auth=('ann', 'dummy'))", "x.base, sent(x)"),
    "digest": ("digest_auth('dummy')", "x.username, x.password"),
}


def session(headers=(), **attributes):
    import requests

    made = requests.Session()
    made.headers.update(headers)
    vars(made).update(attributes)
    return made


def sent(session):
    import requests

    request = session.prepare_request(requests.Request("GET", "http://127.0.0.1:9/"))
    return request.url, request.headers.get("Authorization"), request.headers.get("Accept")


def digest_auth(password):
    import requests

    return requests.auth.HTTPDigestAuth("ann", password)


def with_timeout(seconds):
    made = session()
    made.request = functools.partial(made.request, timeout=seconds)
    return made


def with_adapter(seconds):
    import requests

    made, adapter = session(), requests.adapters.HTTPAdapter(max_retries=2)
    adapter.timeout = seconds
    made.mount("http://", adapter)
    return made


def behaviour(session):
    adapter = session.get_adapter("http://127.0.0.1")
    options = getattr(session.request, "keywords", None), getattr(adapter, "timeout", None), adapter.max_retries.total
    return sent(session), getattr(session, "base", None), options, len(adapter.poolmanager.pools)


def test_a_session_counts_with_all_that_was_added_and_travels():
    others = [
        lambda: session({"Accept": "text/csv"}),
        lambda: session(params={"api_key": "dummy", "page": 1}),
        lambda: session(auth=digest_auth("dummy")),
        lambda: session(base="a"),
        lambda: session(base="b"),
        lambda: with_timeout(1),
        lambda: with_timeout(2),
        lambda: with_adapter(1),
        lambda: with_adapter(2),
    ]
    check(session, use=behaviour, different=others)


def test_the_librarys_own_pickle_drops_what_was_added_and_serves_a_plain_session(active):
    assert "base" not in session(base="a").__getstate__()
    assert b"shims" not in pickle.dumps(session({"Accept": "text/csv"}))


def test_a_request_keeps_the_key_and_a_cookie_changes_it(active, server):
    client = with_timeout(30)
    before = shims.fingerprint(client)
    client.get(server.url)
    assert client.cookies._now and client.cookies._policy._now and shims.fingerprint(client) == before
    client.get(f"{server.url}/cookie")
    assert shims.fingerprint(client) != before
    twin = copied(client)
    assert twin.request.func.__self__ is twin and twin.get(server.url).json()["headers"]["cookie"] == "visit=2"


def test_credentials_do_not_count_and_still_reach_a_worker_that_lacks_their_variable(active, monkeypatch):
    import requests

    for make, read in [
        (lambda key: session({"Authorization": f"Bearer {key}"}, token=key), lambda x: sent(x)[1]),
        (lambda key: session(params={"api_key": key}), lambda x: sent(x)[0]),
        (lambda key: session(proxies={"http": f"http://ann:{key}@127.0.0.1:9"}), lambda x: x.proxies["http"]),
        (lambda key: session(auth=("ann", key)), lambda x: x.auth[1]),
        (lambda key: session(auth=requests.auth.HTTPBasicAuth(key, "")), lambda x: x.auth.username),
    ]:
        assert shims.fingerprint(make(KEY)) == shims.fingerprint(make(KEY.upper()))
        monkeypatch.setenv("SOME_KEY", KEY)
        data = pickle.dumps(make(KEY))
        monkeypatch.delenv("SOME_KEY")
        assert KEY in read(pickle.loads(data))
    assert_all_differ(session(auth=("ann", KEY)), session(auth=("bob", KEY)))
    assert_credential_stays_out(digest_auth, lambda x: x.password, monkeypatch)


def test_what_could_be_copied_without_shims_still_can(active):
    client = session({"Authorization": KEY}, lock=threading.Lock(), rows=(row for row in "ab"))
    assert sent(copy.copy(client)) == sent(client)
    with pytest.warns(Warning, match="lacks its attribute rows"):
        assert copied(client).lock.acquire()
