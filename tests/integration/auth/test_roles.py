"""Which RPCs and HTTP paths each role and each run-scoped token may use."""

import ssl
from contextlib import closing
from http.client import HTTPSConnection
from pathlib import Path

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass

import daggerfleet as df
from daggerfleet._transport.channel import METHODS
from daggerfleet.credentials import Credentials
from daggerfleet.spaces import Spaces
from daggerfleet.v1 import data_pb2
from daggerfleet.v1 import service_pb2 as pb
from harness.cli import run_cli
from harness.counter_task import COUNTER_SPACES

PERMISSION_DENIED = grpc.StatusCode.PERMISSION_DENIED
UNAUTHENTICATED = grpc.StatusCode.UNAUTHENTICATED

COMMON_METHODS = {"GetRun", "ListRuns", "WatchRun", "ListVersions", "GetPolicy"}
READ_METHODS = COMMON_METHODS | {"ReadData", "ScorePolicy", "Sample", "GetCurves", "GetFleet"}
READ_METHODS |= {"WatchWorker", "ListEpisodes", "GetEpisode", "GetStep"}
# Every method that is not listed here, including any new one, must require the admin role.
METHODS_BY_ROLE = {
    "read": READ_METHODS,
    "operator": READ_METHODS | {"Drive", "UpdateEpisode"},
    "worker": COMMON_METHODS | {"Work", "AddData", "Attend"},
}
SERVER_WIDE_METHODS = {"Backup", "Check", "CreateToken", "ListTokens", "RevokeToken"}
SERVER_WIDE_METHODS |= {"EnableToken", "ForkRun"}


def set_target_run(request, run_name):
    """Sets every field of `request` that names a run, and the fields needed to be authorized."""
    for field in request.DESCRIPTOR.fields:
        if field.name == "run" and field.message_type is None:
            request.run = run_name
        elif field.name in ("run", "hello", "policy"):
            set_target_run(getattr(request, field.name), run_name)
    if isinstance(request, pb.CreateRunRequest):
        request.config.name = run_name
        spaces = Spaces.from_gymnasium(*COUNTER_SPACES)
        request.spaces.CopyFrom(data_pb2.Spaces(**spaces.describe()))
    if isinstance(request, pb.AddDataRequest | pb.PublishRequest):
        request.last = True


def find_rejected_methods(credentials, run_name):
    """Calls every RPC, and returns the status code of each one that fails authorization."""
    codes = {}
    with df.connect(credentials=credentials) as client:
        for method in METHODS.values():
            request = GetMessageClass(method.input_type)()
            set_target_run(request, run_name)
            try:
                call = client.channel.get_method(method.name)
                reply = call(iter([request]) if method.client_streaming else request, timeout=30)
                if method.server_streaming:
                    next(reply, None)
            except grpc.RpcError as error:
                assert error.code() != grpc.StatusCode.UNAVAILABLE
                if error.code() in (PERMISSION_DENIED, UNAUTHENTICATED):
                    codes[method.name] = error.code()
    return codes


def test_every_rpc_requires_its_role(run, secrets, create_token):
    all_methods = set(METHODS)
    admin_fields = vars(Credentials.load(secrets["admin"]))
    empty_token = Credentials(**admin_fields | {"token": ""})
    unknown_token = Credentials(**admin_fields | {"token": "x"})
    revoked_token = create_token("revoked", "admin")
    run_cli("tokens", "revoke", "revoked")
    for credentials in empty_token, unknown_token, revoked_token:
        expected = dict.fromkeys(all_methods, UNAUTHENTICATED)
        assert find_rejected_methods(credentials, "counter") == expected

    for role, allowed_methods in METHODS_BY_ROLE.items():
        credentials = secrets.get(role) or create_token(role, role)
        expected = dict.fromkeys(all_methods - allowed_methods, PERMISSION_DENIED)
        assert find_rejected_methods(credentials, "new") == expected

    scoped_token = create_token("scoped", "admin", "--run=other")
    expected = dict.fromkeys(all_methods - {"ListRuns"}, PERMISSION_DENIED)
    assert find_rejected_methods(scoped_token, "counter") == expected
    assert set(find_rejected_methods(scoped_token, "other")) == SERVER_WIDE_METHODS

    assert find_rejected_methods(secrets["admin"], "new") == {}
    assert run.status().phase == "collecting"


def test_scoped_token_cannot_discover_other_runs(run, create_token):
    with df.connect(credentials=create_token("scoped", "worker", "--run=other")) as client:
        assert client.runs() == []
        with pytest.raises(df.NotFound, match=r"^no run is named 'other'$"):
            client.run("other")


def test_worker_role_can_open_existing_run_with_exist_ok(run, secrets):
    with df.connect(credentials=secrets["worker"]) as client:
        reopened = client.create_run("counter", *COUNTER_SPACES, labels=100_000, exist_ok=True)
        assert reopened.id == run.id


def test_metrics_require_read_role_and_health_probes_need_no_token(run, secrets, server):
    context = ssl.create_default_context(cafile=Path(secrets["secrets"], "certificate.pem"))

    def get_http_status(path, role=None):
        headers = {}
        if role:
            headers["Authorization"] = f"Bearer {Credentials.load(secrets[role]).token}"
        with closing(HTTPSConnection(server.metrics_address, context=context)) as connection:
            connection.request("GET", path, headers=headers)
            return connection.getresponse().status

    assert [get_http_status("/healthz"), get_http_status("/readyz")] == [200, 200]
    statuses = [get_http_status("/metrics", role) for role in (None, "worker", "read")]
    assert statuses == [401, 403, 200]
