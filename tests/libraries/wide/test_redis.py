import asyncio
import copy
import decimal
import json
import pickle
import socketserver

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, assert_subclass_travels, copied
from . import needs, servers
from .servers import assert_all_differ, assert_credential_stays_out

pytestmark = needs("redis")
active = activated("redis")
STORED = {
    "client": ("client(db=3, password='dummy')", "[x.get_connection_kwargs()[k] for k in ('db', 'password')]"),
    "json": ("with_decoder(client())", "x.client.response_callbacks['JSON.GET']('1.5')"),
    "pipeline": ("client().pipeline().get('k')", "x.command_stack[0][0]"),
}


class Echo(socketserver.StreamRequestHandler):
    """Answers GET with all that this connection has sent."""

    def handle(self):
        sent = []
        for line in self.rfile:
            words = [self.rfile.read(int(self.rfile.readline()[1:]) + 2)[:-2] for _ in range(int(line[1:]))]
            sent += [] if words[0] == b"GET" else words
            text = b" ".join(sent + words)
            answers = {b"GET": b"$%d\r\n%s\r\n" % (len(text), text), b"HELLO": b"%1\r\n+proto\r\n:3\r\n"}
            answers[b"JSON.GET"] = b"$3\r\n1.5\r\n"
            self.wfile.write(answers.get(words[0], b"+OK\r\n"))


server = servers.fixture(Echo)


def client(port=9, **options):
    import redis

    return redis.Redis(host="127.0.0.1", port=port, **options)


def with_decoder(client):
    return client.json(decoder=json.JSONDecoder(parse_float=decimal.Decimal))


def get(client):
    async def once():
        async with client:
            return await client.get("k")

    return asyncio.run(once()) if hasattr(client, "aclose") else client.get("k")


def test_without_shims_a_client_does_not_pickle(project):
    script = "import redis, pickle; pickle.dumps(redis.Redis('127.0.0.1', 9))"
    assert "pickle" in project.python("-c", script, status=1).stderr.splitlines()[-1]


def test_a_copy_sends_the_same_commands(server):
    import redis.asyncio

    port = server.port
    check(
        lambda: client(port),
        use=get,
        different=[
            lambda: client(port, db=2, username="me", password="dummy", client_name="job", decode_responses=True),
            lambda: client(port, protocol=2),
            lambda: redis.from_url(f"redis://:dummy@127.0.0.1:{port}/4"),
            lambda: redis.Redis(
                connection_pool=redis.BlockingConnectionPool(host="127.0.0.1", port=port, timeout=None)
            ),
            lambda: redis.asyncio.Redis(host="127.0.0.1", port=port, db=5),
        ],
    )


def test_a_credential_stays_out(active, server, monkeypatch):
    assert_credential_stays_out(lambda key: client(server.port, password=key), lambda c: str(get(c)), monkeypatch)


def test_a_callback_counts_and_travels(active, server):
    changed = client(server.port)
    changed.set_response_callback("GET", lambda answer, **options: 7)
    assert_all_differ(changed, client(server.port), client(server.port, ssl=True), client(server.port, username="a"))
    assert get(copied(changed)) == 7


def test_clients_go_on_sharing_a_pool_and_a_script_travels(active):
    first = client()
    one, other, script = copied((first, copy.copy(first), first.register_script("return 1")))
    assert one is script.registered_client and one is not other and one.connection_pool is other.connection_pool


def test_a_pipeline_counts_by_its_commands_and_travels(active, server):
    def pipeline():
        return client(server.port).json().pipeline(transaction=False)

    assert_all_differ(pipeline().get("k"), pipeline(), client().pipeline().get("k"), client().pipeline())
    assert copied(pipeline().get("k")).execute() == [1.5]
    assert copied(client(server.port).pipeline(transaction=False).set("k", 1)).execute() == [True]


def test_the_callbacks_of_modules_travel_and_count_only_for_raw_commands(active, server):
    used = client(server.port)

    def keys():
        return shims.fingerprint(used), shims.fingerprint(lambda: used.execute_command("JSON.GET", "k"))

    before = keys()
    used.json(), used.ts(), used.bf()
    assert [a == b for a, b in zip(before, keys())] == [True, False]
    assert copied(used).execute_command("JSON.GET", "k") == 1.5
    assert copied(used).response_callbacks.keys() == used.response_callbacks.keys()
    used.set_response_callback("JSON.GET", lambda answer, **options: 7)
    assert shims.fingerprint(used) != before[0] and copied(used).execute_command("JSON.GET", "k") == 7


def test_a_json_decoder_counts_and_travels(active, server):
    exact, plain = with_decoder(client(server.port)), client(server.port).json()
    assert_all_differ(exact, plain, exact.client, plain.client)
    answers = copied(exact).get("k"), copied(exact.client).execute_command("JSON.GET", "k"), copied(plain).get("k")
    assert list(map(repr, answers)) == ["Decimal('1.5')", "Decimal('1.5')", "1.5"]


def test_the_user_of_a_provider_counts_and_the_password_stays_out(active, server, monkeypatch):
    import redis

    def make(key, user="me"):
        return client(server.port, credential_provider=redis.UsernamePasswordCredentialProvider(user, key))

    assert_all_differ(make("dummy"), make("dummy", "you"))
    assert_credential_stays_out(make, lambda c: str(get(c)), monkeypatch)


def test_a_copy_in_another_folder_has_the_same_socket(active, tmp_path, monkeypatch):
    data = pickle.dumps(client(unix_socket_path="redis.sock"))
    monkeypatch.chdir(tmp_path.parent)
    assert pickle.loads(data).get_connection_kwargs()["path"] == str(tmp_path / "redis.sock")


def test_state_that_only_the_server_has_is_refused(active, server):
    moved, watching = client(server.port), client(server.port).pipeline()
    moved.select(2)
    watching.watch("k")
    assert_refused(moved, "Pass db=")
    logged_in = client(server.port)
    logged_in.auth("dummy", "me")
    assert_refused(logged_in, "Pass username=")
    assert_refused(watching, "one connection")
    assert_refused(client(server.port, single_connection_client=True), "one connection")
    watching.reset()


def test_a_client_side_cache_is_keyed_but_not_pickled(active):
    from redis.cache import CacheConfig

    caching = client(protocol=3, cache_config=CacheConfig())
    assert shims.fingerprint(caching)
    with pytest.raises(shims.ShimsError, match="client-side cache"):
        pickle.dumps(caching)


def test_a_subclass_keeps_its_type_and_attributes(active):
    import redis

    class Tagged(redis.Redis):
        def __init__(self, tag):
            super().__init__("127.0.0.1", 9)
            self.tag = tag

    assert_subclass_travels(Tagged, lambda client: client.get_connection_kwargs()["port"])
