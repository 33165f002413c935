import asyncio
import copy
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
STORED = {"client": ("client(db=3, password='dummy')", "[x.get_connection_kwargs()[k] for k in ('db', 'password')]")}


class Echo(socketserver.StreamRequestHandler):
    """Answers GET with all that this connection has sent."""

    def handle(self):
        sent = []
        for line in self.rfile:
            words = [self.rfile.read(int(self.rfile.readline()[1:]) + 2)[:-2] for _ in range(int(line[1:]))]
            sent += [] if words[0] == b"GET" else words
            text = b" ".join(sent + words)
            answers = {b"GET": b"$%d\r\n%s\r\n" % (len(text), text), b"HELLO": b"%1\r\n+proto\r\n:3\r\n"}
            self.wfile.write(answers.get(words[0], b"+OK\r\n"))


server = servers.fixture(Echo)


def client(port=9, **options):
    import redis

    return redis.Redis(host="127.0.0.1", port=port, **options)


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


def test_a_pipeline_counts_by_its_commands(active):
    import dill

    queued = client().pipeline().get("k")
    assert_all_differ(queued, client().pipeline())
    assert pickle.loads(dill.dumps(queued)).command_stack == queued.command_stack


def test_state_that_only_the_server_has_is_refused(active, server):
    moved, watching = client(server.port), client(server.port).pipeline()
    moved.select(2)
    watching.watch("k")
    assert_refused(moved, "Pass db=")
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
