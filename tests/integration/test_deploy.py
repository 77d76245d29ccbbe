"""The image contents, compose file and Kubernetes manifests, run as local processes."""

import json
import socket
import ssl
import subprocess
from contextlib import closing
from http.client import HTTPSConnection
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

import daggerfleet as df
from harness.cli import run_cli
from harness.paths import EXAMPLES_DIRECTORY, ROOT
from harness.processes import run_command
from harness.toolchain import get_tools_directory, make_toolchain_environment
from harness.waiting import wait_until

RPC_PORT, METRICS_PORT = "7420", "7421"


@pytest.fixture(scope="module")
def compose_services():
    command = get_tools_directory() / "bin/docker-compose", "--file", ROOT / "deploy/compose.yaml"
    return json.loads(run_command(*command, "config", "--format", "json"))["services"]


@pytest.fixture(scope="module")
def images_directory(tmp_path_factory):
    """Contains the file tree of each container image."""
    directory = tmp_path_factory.mktemp("images")
    for image, components in ("server", ["server", "worker"]), ("worker", ["worker"]):
        command = ROOT / "deploy/bundle", ROOT / "build/release", directory / image, *components
        run_command(*command, env=make_toolchain_environment())
    worker_libraries = " ".join(path.name for path in (directory / "worker/lib").iterdir())
    assert "onnxruntime" in worker_libraries
    assert "torch" not in worker_libraries
    assert "rocksdb" not in worker_libraries
    return directory


@pytest.fixture
def host_ports():
    """Maps each container port to a free loopback port."""
    with (
        socket.create_server(("127.0.0.1", 0)) as rpc_socket,
        socket.create_server(("127.0.0.1", 0)) as metrics_socket,
    ):
        return {
            RPC_PORT: rpc_socket.getsockname()[1],
            METRICS_PORT: metrics_socket.getsockname()[1],
        }


@pytest.fixture
def start_container(images_directory, host_ports, spawn):
    """Runs a container's command, with only its addresses and mounted paths mapped to the host."""

    def start(image, command, environment, mounts):
        def map_to_host(value):
            if (port := value.partition(":")[2]) in host_ports:
                return f"127.0.0.1:{host_ports[port]}"
            for target, source in mounts.items():
                if Path(value).is_relative_to(target):
                    return str(source / Path(value).relative_to(target))
            return value

        program = images_directory / image / "bin" / command[0]
        return spawn(
            [program, *map(map_to_host, command[1:])],
            env={name: map_to_host(value) for name, value in environment.items()},
        )

    return start


def test_compose_worker_is_scalable_and_mounts_only_its_own_credentials(compose_services):
    worker = compose_services["worker"]
    assert not worker.keys() & {"ports", "container_name"}  # Either key would prevent --scale.
    secret_mounts = (volume for volume in worker["volumes"] if volume["source"] == "secrets")
    assert [mount["volume"]["subpath"] for mount in secret_mounts] == ["worker.json"]


def test_compose_services_train_over_tls(compose_services, start_container, host_ports, tmp_path):
    def start_service(name, command=None):
        service = compose_services[name]
        mounts = {}
        for volume in service["volumes"]:
            subpath = volume.get("volume", {}).get("subpath", "")
            mounts[volume["target"]] = tmp_path / volume["source"] / subpath
        image, environment = service["build"]["target"], service.get("environment", {})
        return start_container(image, command or service["command"], environment, mounts)

    def is_healthy(name):
        return start_service(name, compose_services[name]["healthcheck"]["test"][1:]).wait() == 0

    assert [start_service("secrets").wait() for _ in range(2)] == [0, 0]
    assert not is_healthy("server")
    server = start_service("server")
    wait_until(lambda: is_healthy("server"))
    assert start_service("admin").wait() == 0
    workers = [start_service("worker") for _ in range(3)]
    assert [worker.wait(60) for worker in workers] == [0, 0, 0]
    assert is_healthy("worker")
    address = f"127.0.0.1:{host_ports[RPC_PORT]}"
    with df.connect(address, credentials=tmp_path / "secrets/read.json") as client:
        assert client.run("road").status().phase == "finished"
    run_cli("runs", "list", "--server", address, expect_failure=True)
    server.terminate()
    assert server.wait(10) == 0
    assert (tmp_path / "data/store").is_dir()


def test_kubernetes_manifests_are_valid_and_train(start_container, host_ports, tmp_path):
    paths = sorted((ROOT / "deploy/kubernetes").iterdir())
    manifests = [manifest for path in paths for manifest in yaml.safe_load_all(path.read_text())]
    for manifest in manifests:
        kubernetes_validate.validate(
            manifest, kubernetes_validate.utils.latest_version(), strict=True
        )
    server, service, job = manifests
    assert service["spec"]["selector"] == server["spec"]["template"]["metadata"]["labels"]
    secrets = run_cli("cluster", "init", tmp_path / "secrets")

    def get_container(manifest):
        (container,) = manifest["spec"]["template"]["spec"]["containers"]
        return container

    def start_pod(manifest, secrets_directory):
        container = get_container(manifest)
        volumes = {"secrets": Path(secrets_directory)}
        mounts = {
            mount["mountPath"]: volumes.get(mount["name"], tmp_path / mount["name"])
            for mount in container["volumeMounts"]
        }
        environment = {variable["name"]: variable["value"] for variable in container["env"]}
        return start_container(container["name"], container["command"], environment, mounts)

    start_pod(server, secrets["secrets"])
    flags = "--server", f"127.0.0.1:{host_ports[RPC_PORT]}", "--credentials", secrets["admin"]
    wait_until(lambda: subprocess.call(["daggerfleet", "runs", "list", *flags]) == 0)
    run_cli("runs", "create", EXAMPLES_DIRECTORY / "road.yaml", *flags)
    assert start_pod(job, tmp_path / "secrets").wait(60) == 0
    context = ssl.create_default_context(cafile=Path(secrets["secrets"], "certificate.pem"))
    for probe in "startupProbe", "readinessProbe", "livenessProbe":
        connection = HTTPSConnection("127.0.0.1", host_ports[METRICS_PORT], context=context)
        with closing(connection):
            connection.request("GET", get_container(server)[probe]["httpGet"]["path"])
            assert connection.getresponse().status == 200
