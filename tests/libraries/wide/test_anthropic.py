import asyncio
import copy
import inspect

import shims
from shims.testing import check

from ..handles import activated, copied
from . import needs, servers
from .servers import assert_all_differ, assert_credential_stays_out

pytestmark = needs("anthropic")
active = activated("anthropic")
server = servers.fixture(servers.Echo)
STORED = {"resource": ("client(middleware=[]).messages", "(str(x._client.base_url), x._client.api_key)")}


def client(url="http://127.0.0.1:9", kind="Anthropic", **options):
    import anthropic

    return getattr(anthropic, kind)(base_url=url, **{"api_key": "dummy", "max_retries": 0, **options})


def ask(held):
    held = getattr(held, "messages", held)
    answer = getattr(held, "create", held)(model="m", max_tokens=1, messages=[{"role": "user", "content": "hello"}])
    return (asyncio.run(answer) if inspect.iscoroutine(answer) else answer).model_extra


def twice(request, send):
    send(request)
    return send(request)


def test_without_shims_a_client_does_not_pickle(project):
    script = "import anthropic, pickle; pickle.dumps(anthropic.Anthropic(api_key='x', base_url='http://127.0.0.1:9'))"
    assert "TypeError" in project.python("-c", script, status=1).stderr


def test_a_copy_makes_the_same_request(server):
    url = server.url
    check(
        lambda: client(url, default_headers={"anthropic-beta": "b"}),
        use=ask,
        different=[lambda: client(url, "AsyncAnthropic"), lambda: client(url).messages.create],
    )


def test_a_credential_stays_out(active, server, monkeypatch):
    assert_credential_stays_out(lambda key: client(server.url, api_key=key), lambda c: str(ask(c)), monkeypatch)


def test_middleware_counts_and_travels(active, server):
    held = client(server.url, middleware=[twice])
    assert_all_differ(held, client(server.url))
    ask(copied(held))
    assert len(server.seen) == 2 and shims.fingerprint(copied(held)) == shims.fingerprint(held)


def test_the_clients_for_other_clouds_count_by_region_and_not_by_key(active):
    def bedrock(region="us-east-1", key="dummy"):
        return client(kind="AnthropicBedrock", api_key=None, aws_region=region, aws_access_key=key, aws_secret_key=key)

    assert shims.fingerprint(copied(bedrock())) == shims.fingerprint(bedrock(key="other"))
    assert_all_differ(bedrock(), bedrock("eu-west-1"))


def test_the_shallow_copy_that_the_library_makes_shares_its_connections(active):
    held = client()
    assert vars(copy.copy(held)) == vars(held)


def test_the_librarys_own_http_client_travels(active, server):
    import anthropic

    held = client(server.url, http_client=anthropic.DefaultHttpxClient(headers={"X-A": "1"}))
    assert ask(copied(held))["headers"]["x-a"] == "1"
