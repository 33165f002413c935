import io
import os
import pickle

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, copied
from . import needs, servers
from .servers import assert_all_differ, assert_credential_stays_out

pytestmark = needs("boto3")
active = activated("boto3")
server = servers.fixture(servers.Echo)
STORED = {
    "session": ("session()", "(x.region_name, x.get_credentials().access_key)"),
    "collection": ("resource().Bucket('b').objects.filter(Prefix='a')", "(x._parent.name, x._params)"),
    "waiter": ("client().get_waiter('bucket_exists')", "(x.name, x.config.delay)"),
    "paginator": ("client(config=unsigned()).get_paginator('list_objects')", "x._method.__self__.meta.endpoint_url"),
}


@pytest.fixture(autouse=True)
def no_configuration(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name))


def session(key="dummy", region="us-east-1", **options):
    import boto3

    return boto3.Session(key, key, region_name=region, **options)


def client(url="http://127.0.0.1:9", key="dummy", **options):
    return session(key).client("s3", endpoint_url=url, **options)


def resource(url="http://127.0.0.1:9", service="s3"):
    return session().resource(service, endpoint_url=url)


def unsigned():
    import botocore.config

    return botocore.config.Config(signature_version=botocore.UNSIGNED, retries={"max_attempts": 0})


def get(held):
    """The request, without what depends on the time."""
    import json

    answer = held.get() if hasattr(held, "key") else getattr(held, "get_object", held)(Bucket="b", Key="k")
    request = json.load(answer["Body"])
    headers = request["headers"]
    headers["authorization"] = headers.get("authorization", "").partition("Signature=")[0].split("/")[::2]
    headers["user-agent"] = sorted(headers["user-agent"].replace("m/", "").replace(",", " ").split())  # from a set
    return request["path"], {k: v for k, v in headers.items() if k not in ("x-amz-date", "amz-sdk-invocation-id")}


def stamp(request, **_):
    request.headers["stamp"] = "1"


def test_without_shims_a_client_does_not_pickle(project):
    script = "import boto3, pickle; s = boto3.Session('a', 'b', region_name='us-east-1')"
    script += "; pickle.dumps(s.client('s3', endpoint_url='http://127.0.0.1:9'))"
    assert "PicklingError" in project.python("-c", script, status=1).stderr


def test_a_copy_makes_the_same_request(server):
    url = server.url
    check(lambda: client(url, config=unsigned()), use=get, different=lambda: resource(url).Object("b", "k"))


def test_options_that_the_config_of_a_client_does_not_show_count_and_travel(active, server):
    from botocore.config import Config

    lax = client(server.url, config=Config(parameter_validation=False))
    named = client(server.url, config=Config(user_agent_extra="job"))
    assert_all_differ(client(server.url), lax, named)
    assert copied(lax).get_object(Bucket="b", Key="k", IfMatch=1)["Body"].read()
    assert "job" in get(copied(named))[1]["user-agent"]


def test_handlers_count_and_travel(active, server):
    from botocore.handlers import disable_signing

    parent = session()
    plain = parent.client("s3", endpoint_url=server.url)
    parent.events.register("before-sign.s3", stamp)
    stamped, anonymous = (parent.client("s3", endpoint_url=server.url) for _ in range(2))
    anonymous.meta.events.register("choose-signer.s3.*", disable_signing)
    assert_all_differ(plain, stamped, anonymous, parent, session(), session(region="eu-west-1"))
    assert get(copied(anonymous)) == get(anonymous) != get(stamped)
    assert get(copied(parent).client("s3", endpoint_url=server.url)) == get(stamped)


def test_a_bound_method_travels(active, server):
    import dill

    method = client(server.url).get_object
    assert get(copied(method)) == get(pickle.loads(dill.dumps(method, recurse=True))) == get(method)
    assert shims.fingerprint(copied(method)) == shims.fingerprint(method)


def test_a_credential_stays_out(active, server, monkeypatch):
    assert_credential_stays_out(lambda key: client(server.url, key), lambda c: str(get(c)), monkeypatch)


def test_a_copy_finds_its_own_credentials_but_not_its_own_endpoint(active, server, monkeypatch):
    def configure(key, url, region):
        names = ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "ENDPOINT_URL", "DEFAULT_REGION")
        for name, value in zip(names, (key, key, url, region)):
            monkeypatch.setenv(f"AWS_{name}", value)

    configure("dummy-first", server.url, "eu-west-1")
    original = session(None, None).client("s3")
    if original.meta.endpoint_url != server.url:
        pytest.skip("this boto3 doesn't read AWS_ENDPOINT_URL")
    data = pickle.dumps(original)
    configure("dummy-second", "http://127.0.0.1:9", "us-west-2")
    copy = pickle.loads(data)
    assert b"dummy-first" not in data and shims.fingerprint(copy) == shims.fingerprint(original)
    assert get(copy)[1]["authorization"][:2] == ["AWS4-HMAC-SHA256 Credential=dummy-second", "eu-west-1"]


def test_credentials_that_refresh_are_never_fetched(active):
    from botocore.credentials import DeferredRefreshableCredentials

    parent = session()
    parent._session._credentials = DeferredRefreshableCredentials(pytest.fail, "assume-role")
    held = parent.client("s3", endpoint_url="http://127.0.0.1:9")
    assert shims.fingerprint(held)
    with pytest.raises(shims.ShimsError, match="a provider that can't be copied"):
        pickle.dumps(held)
    held._request_signer.sign = print
    assert_refused(held, "patched")


def test_a_table_and_an_upload_leave_the_key_alone(active, server):
    from boto3.dynamodb.conditions import Key

    table, bucket = resource(server.url, "dynamodb").Table("table"), resource(server.url).Bucket("b")
    held = table, bucket.objects.filter(Prefix="a").limit(3), bucket.meta.client.get_paginator("list_objects")
    before = shims.fingerprint(held)
    bucket.upload_fileobj(io.BytesIO(b"x"), "k")
    table.query(KeyConditionExpression=Key("a").eq(1))
    copies = copied(held)
    copies[0].query(KeyConditionExpression=Key("a").eq(1))
    assert server.seen[-1]["body"] == server.seen[-2]["body"]
    assert shims.fingerprint(held) == before == shims.fingerprint(copies)
    assert_all_differ(bucket.Object("a"), bucket.Object("b"), bucket.objects, bucket.objects.all(), held[1])


def test_a_handler_that_is_taken_off_again_leaves_no_trace(active, server):
    from botocore.handlers import disable_signing

    made = client(server.url)
    before = shims.fingerprint(made), len(pickle.dumps(made))
    for _ in range(3):
        made.meta.events.register("choose-signer.s3", disable_signing, unique_id="mine")
        made.meta.events.unregister("choose-signer.s3", disable_signing, unique_id="mine")
    assert (shims.fingerprint(made), len(pickle.dumps(made))) == before


def test_a_waiter_counts_and_travels_and_leaves_the_key_of_its_client_alone(active, server):
    made = client(server.url)
    before = shims.fingerprint(made)
    assert_all_differ(made.get_waiter("bucket_exists"), made.get_waiter("object_exists"))
    copied(made.get_waiter("bucket_exists")).wait(Bucket="b")
    assert server.seen[-1]["path"] == "/b"
    assert type(copied(made.get_waiter("object_exists"))).__name__ == "S3.Waiter.ObjectExists"
    assert shims.fingerprint(made) == before


def test_a_copy_in_another_folder_has_the_same_certificates(active, tmp_path, monkeypatch):
    from botocore.config import Config

    data = pickle.dumps(client(verify="ca.pem", config=Config(client_cert=("me.pem", "me.key"))))
    monkeypatch.chdir(tmp_path.parent)
    http = pickle.loads(data)._endpoint.http_session
    expected = [str(tmp_path / name) for name in ("ca.pem", "me.pem", "me.key")]
    assert [http._verify, http._cert_file, http._key_file] == expected


def test_what_the_default_session_was_given_is_a_setting(active, monkeypatch):
    import boto3

    from shims.libraries.boto3 import _default_session

    monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)
    boto3.setup_default_session()
    assert _default_session() == {}
    boto3.setup_default_session(region_name="eu-west-1")
    assert _default_session() == {"boto3.region": "eu-west-1"}
