import socketserver
import struct

import shims
from shims.testing import check

from ..handles import activated, assert_refused, assert_subclass_travels, copied
from . import needs, servers
from .servers import assert_all_differ, assert_credential_stays_out

pytestmark = needs("pymongo")
active = activated("pymongo")
STORED = {"collection": ("client(login='me:dummy@').a.b", "(x.full_name, x.database.client.get_database().name)")}


class Echo(socketserver.StreamRequestHandler):
    """Finds one document, which is the command that asked for it."""

    def handle(self):
        import bson

        while header := self.rfile.read(16):
            size, number, _, operation = struct.unpack("<4i", header)
            body, is_legacy = self.rfile.read(size - 16), operation == 2004
            command = {} if is_legacy else bson.decode(body[5:])
            answer = {"ok": 1, "ismaster": True, "minWireVersion": 0, "maxWireVersion": 25}
            answer["cursor"] = {"id": 0, "ns": "a.b", "firstBatch": [command]}
            body = (struct.pack("<iqii", 0, 0, 0, 1) if is_legacy else bytes(5)) + bson.encode(answer)
            self.wfile.write(struct.pack("<4i", 16 + len(body), 0, number, 1 if is_legacy else 2013) + body)


server = servers.fixture(Echo)


def client(port=9, login="", query="", kind="MongoClient", **options):
    import pymongo

    return getattr(pymongo, kind)(f"mongodb://{login}127.0.0.1:{port}/d{query}", connect=False, **options)


def find(held):
    for _ in range(2):
        held = held if type(held).__name__ == "Collection" else held["x"]
    return held.find_one({"n": 1})


def test_without_shims_a_client_does_not_pickle(project):
    script = "import pymongo, pickle; pickle.dumps(pymongo.MongoClient('127.0.0.1', 9, connect=False))"
    assert "TypeError" in project.python("-c", script, status=1).stderr


def test_a_copy_sends_the_same_command(server):
    from pymongo import ReadPreference
    from pymongo.read_concern import ReadConcern

    port = server.port
    check(
        lambda: client(port),
        use=find,
        different=[
            lambda: client(port, query="?readConcernLevel=majority", tz_aware=True),
            lambda: client(port).a,
            lambda: client(port).a.b,
            lambda: client(port).a.b.with_options(None, ReadPreference.NEAREST, read_concern=ReadConcern("local")),
        ],
    )


def test_keying_and_copying_connect_to_nothing(active):
    held = client(kind="AsyncMongoClient").a.b, client().a.b
    assert shims.fingerprint(copied(held)) == shims.fingerprint(held)
    assert not any(each.database.client._topology._opened for each in (*held, *copied(held)))
    assert_all_differ(client(), client(10), client(login="a:x@"), client(login="b:x@"), client().a.b, client().a.c)


def test_a_credential_stays_out(active, monkeypatch):
    def password(client):
        return client.options.pool_options._credentials.password

    assert_credential_stays_out(lambda key: client(login=f"me:{key}@"), password, monkeypatch)
    assert_credential_stays_out(lambda key: client(username="me", password=key), password, monkeypatch)
    assert password(copied(client(login="me:a%40b%2Fc@"))) == "a@b/c"
    assert password(copied(client(login="me:a+b%2Bc@"))) == "a b+c"


def test_a_copy_in_another_folder_finds_the_certificates(active, tmp_path, monkeypatch):
    import certifi

    (tmp_path / "ca.pem").symlink_to(certifi.where())
    held = client(tlsCAFile="ca.pem"), client(query="?tlsCAFile=ca.pem")
    monkeypatch.chdir(tmp_path.parent)
    assert all(each.options.pool_options._ssl_context.get_ca_certs() for each in copied(held))


def test_a_closed_client_is_refused(active):
    with client() as closed:
        pass
    assert_refused(closed, "closed")


def test_a_subclass_keeps_its_type_and_attributes(active):
    import pymongo

    class Tagged(pymongo.MongoClient):
        def __init__(self, tag):
            super().__init__("127.0.0.1", 9, connect=False)
            self.tag = tag

    assert_subclass_travels(Tagged, lambda client: client.a.name)
