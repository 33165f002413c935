from shims.testing import check

from . import needs, servers
from .test_httpx import get

pytestmark = needs("httpx2")
server = servers.fixture(servers.Echo)
STORED = {"client": ("client(cookies={'a': 'b'})", "(str(x.base_url), dict(x.cookies))")}


def client(url="http://127.0.0.1:9", kind="Client", **options):
    import httpx2

    return getattr(httpx2, kind)(base_url=url, trust_env=False, **options)


def test_without_shims_a_client_does_not_pickle(project):
    assert "Error" in project.python("-c", "import httpx2, pickle; pickle.dumps(httpx2.Client())", status=1).stderr


def test_a_copy_makes_the_same_request(server):
    url = server.url
    others = [lambda: client(url + "/v2", headers={"X-Model": "a"}), lambda: client(url, "AsyncClient")]
    check(lambda: client(url), use=get, different=others)
