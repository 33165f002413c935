import asyncio
import copy
import functools
import inspect
import pickle

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_subclass_travels, copied
from . import needs, servers
from .servers import assert_all_differ, assert_credential_stays_out

pytestmark = needs("openai")
active = activated("openai")
server = servers.fixture(servers.Echo)
STORED = {
    "resource": ("client().chat.completions", "(str(x._client.base_url), x._client.api_key)"),
    "azure": ("azure(api_key=None, azure_ad_token='dummy')", "(str(x.base_url), x._azure_ad_token)"),
}


def client(url="http://127.0.0.1:9", kind="OpenAI", **options):
    import openai

    return getattr(openai, kind)(base_url=url, **{"api_key": "dummy", "max_retries": 0, **options})


def azure(url="http://127.0.0.1:9", **options):
    return client(url, "AzureOpenAI", api_version="1", **options)


def fresh_key():
    return "fresh"


def ask(held, text="hello"):
    held = getattr(held, "chat", held)
    held = getattr(held, "completions", held)
    answer = getattr(held, "create", held)(model="m", messages=[{"role": "user", "content": text}])
    return (asyncio.run(answer) if inspect.iscoroutine(answer) else answer).model_extra


def test_without_shims_a_client_does_not_pickle(project):
    script = "import openai, pickle; pickle.dumps(openai.OpenAI(api_key='dummy', base_url='http://127.0.0.1:9'))"
    assert "TypeError" in project.python("-c", script, status=1).stderr


def test_a_copy_makes_the_same_request(server):
    url = server.url
    check(
        lambda: client(url, organization="o", default_headers={"X-A": "1"}, default_query={"b": "2"}),
        use=ask,
        different=[
            lambda: client(url, "AsyncOpenAI"),
            lambda: azure(url, api_key=None, azure_ad_token="dummy"),
            lambda: client(url).chat,
            lambda: client(url, api_key=fresh_key).chat.completions.create,
        ],
    )


def test_each_option_and_later_change_counts(active):
    changed = client()
    changed.base_url = "http://127.0.0.1:9/v2"
    assert_all_differ(client(), changed, client(project="p"), client().with_options(timeout=1), client().embeddings)
    assert copied(changed).base_url == changed.base_url


@pytest.mark.parametrize("make", [client, azure])
def test_a_credential_stays_out(active, server, monkeypatch, make):
    assert_credential_stays_out(lambda key: make(server.url, api_key=key), lambda c: str(ask(c)), monkeypatch)


def test_use_leaves_the_key_alone(active, server):
    used = client(server.url)
    before = shims.fingerprint(used)
    ask(used, "cookie")
    ask(used.with_raw_response.chat.completions.create.__wrapped__)
    assert used._client.cookies and shims.fingerprint(used) == before == shims.fingerprint(copied(used))


def with_seed(create, **options):
    return create(seed=7, **options)


def test_a_method_that_a_tool_has_wrapped_counts_and_travels(active, server):
    wrapped = client(server.url)
    completions = wrapped.chat.completions
    completions.create = functools.partial(with_seed, completions.create)
    assert_all_differ(wrapped, client(server.url))
    assert "seed" in ask(copied(wrapped))["body"]


def test_a_source_of_tokens_is_keyed_but_not_pickled(active):
    provider = {"token_type": "jwt", "get_token": str}
    identity = {"identity_provider_id": "a", "service_account_id": "b", "provider": provider}
    held = client(api_key=None, workload_identity=identity)
    assert shims.fingerprint(held) and copy.copy(held)._client is held._client
    with pytest.raises(shims.ShimsError, match="tokens from a provider"):
        pickle.dumps(held)


def test_a_subclass_keeps_its_type_and_attributes(active):
    import openai

    class Tagged(openai.OpenAI):
        def __init__(self, tag):
            super().__init__(api_key="dummy", base_url="http://127.0.0.1:9")
            self.tag = tag

    assert_subclass_travels(Tagged, lambda client: client.base_url)


@needs("anthropic")
def test_its_key_is_the_same_beside_another_sdk(project):
    script = """
        import shims.auto, sys
        for name in sys.argv[1:]:
            shims.fingerprint(__import__(name).Anthropic(api_key="dummy"))
        import openai
        print(shims.fingerprint(openai.OpenAI(api_key="dummy")))
    """
    assert project.run(script) == project.run(script, "anthropic")


def test_the_librarys_own_http_client_travels_and_the_programs_cookies_count(active, server):
    import openai

    one, other = (client(server.url, http_client=openai.DefaultHttpxClient(cookies={"tenant": each})) for each in "ab")
    assert_all_differ(one, other)
    assert type(copied(one)._client) is openai.DefaultHttpxClient
    assert ask(copied(one))["headers"]["cookie"] == "tenant=a"


def test_the_modules_settings_count_and_travel_with_its_client(active, server, monkeypatch):
    import openai

    from shims.libraries.openai import _settings

    for name, value in list(vars(openai).items()):  # the module's client assigns some of these
        monkeypatch.setitem(vars(openai), name, value)
    openai.api_key, openai.base_url = "dummy", f"{server.url}/a/"
    held = openai.chat.completions
    data, key, settings = pickle.dumps(held), shims.fingerprint(held), _settings()
    ask(held)
    assert (shims.fingerprint(held), _settings()) == (key, settings)
    openai.base_url = f"{server.url}/b/"
    assert shims.fingerprint(held) != key and _settings() != settings
    assert ask(pickle.loads(data))["path"] == "/a/chat/completions"
