"""Runs the snippets of each page of the docs, in order, in an empty directory."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import daggerfleet as df
from harness.cli import run_cli
from harness.envs import Dock, brake, matches_expert_return
from harness.paths import ROOT
from harness.teleop import SimulatedOperator
from harness.waiting import wait_until

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The prefixes of the snippets that are not run, with the reason.
SKIPPED_PREFIXES = {
    "./run demo": "it runs these tests, and test_cli.py runs the demo",
    "./run package": "test_packages.py runs it",
    "cd deploy": "it needs Docker; test_deploy.py runs the containers' commands",
    "daggerfleet cluster init secrets\nkubectl": "it needs a cluster; test_deploy.py likewise",
    "cmake --preset release -DTORCH": "it needs a GPU",
    "flowchart": "it is a diagram",
}
# Replaces ./run, which has already put the programs on PATH.
RAY_PREAMBLE = """
import daggerfleet as df
from harness.envs import Dock, brake as expert
env = Dock()
"""
RUN_SCRIPT = '#!/bin/sh\n[ "$1" = exec ] && shift && exec "$@"\n'
# Waits for a server that a snippet started in the background.
WAIT_FOR_SERVER = "until daggerfleet runs list >/dev/null 2>&1; do sleep 0.1; done"


def list_snippets(page):
    blocks = re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL)
    return [(kind, text) for kind, text in blocks if not text.startswith(tuple(SKIPPED_PREFIXES))]


def find_free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def run_shell(text, address):
    variables = os.environ.copy()
    if "daggerfleet-server" in text:
        variables["DAGGERFLEET_SERVER"] = variables["DAGGERFLEET_LISTEN"] = address = (
            find_free_address()
        )
        text = re.sub(r"(&\n(export .*\n)?)", rf"\1{WAIT_FOR_SERVER}\n", text)
    text = text.replace("0.0.0.0:7420", address).replace("127.0.0.1:7421", find_free_address())
    text = text.replace("trainer:7420", address)
    needs_operator = "--operator" in text  # tests/server/http/web covers the browser.
    options = {"env": variables, "start_new_session": True}
    with subprocess.Popen(
        ["bash", "-ec", text], stderr=subprocess.PIPE if needs_operator else None, **options
    ) as bash:
        try:
            if needs_operator:
                assert b"Open this, and drive: http://127.0.0.1:" in bash.stderr.readline()
            else:
                assert bash.wait() == 0, text
        finally:
            with suppress(ProcessLookupError):
                os.killpg(bash.pid, signal.SIGTERM)


def simulate_operator(client):
    run = wait_until(lambda: "teach" in client.runs() and client.run("teach"))
    operator = SimulatedOperator(run)
    (robot,) = operator.wait_for_operable_workers()
    operator.hold_control(robot, 1, "ArrowLeft")
    run.finish()


@pytest.fixture
def namespace(server, client, tmp_path, monkeypatch):
    """The globals that the snippets assume. Dock replaces every environment."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DAGGERFLEET_SERVER", server.address)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    for directory in ("examples", "build"):
        Path(directory).symlink_to(ROOT / directory)
    Path("run").write_text(RUN_SCRIPT)
    Path("run").chmod(0o755)
    observations = np.random.default_rng(0).uniform(-2, 2, (300, 2)).astype(np.float32)
    run = client.create_run("dock", Dock.observation_space, Dock.action_space, labels=300)
    with run.recorder(worker="robot7") as recorder:
        for rows in np.split(observations, 5):
            recorder.add(rows, brake(rows))
            recorder.end_episode()
    run.wait()
    run.policy().save("policy.onnx")
    functions = dict.fromkeys(("expert", "planner", "fallback", "read_joystick"), brake)
    values = {"observation": observations[0], "executed": [0.5], "human_action_or_none": None}
    objects = {
        "df": df,
        "client": client,
        "run": run,
        "env": Dock(),
        "make_env": Dock,
        "observations": observations,
    }
    return objects | functions | values | {"labels": brake(observations), "__name__": "__snippet__"}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if list_snippets(page)], ids=lambda p: p.name
)
def test_snippets_run(page, namespace, server, client):
    for kind, text in list_snippets(page):
        if kind == "csv":
            assert Path("steps.csv").write_text(text) and client.import_data("x", "steps.csv")
    if "df.Operator()" in "".join(text for _, text in list_snippets(page)):
        threading.Thread(target=simulate_operator, args=(client,), daemon=True).start()
    for number, (kind, text) in enumerate(list_snippets(page)):
        text = text.replace(
            "--env Hopper-v5 --expert experts:hop",
            "--env harness.envs:Dock-v0 --expert harness.envs:brake",
        )
        text = re.sub(r"(seeds[ =])5", r"\g<1>1", text)  # One seed keeps the test short.
        if kind == "python":
            text = text.replace("trainer:7420", server.address).replace('"Hopper-v5"', "type(env)")
            if "ray=True" in text:
                # Ray forks to start a cluster, and gRPC's fork handler sometimes aborts the child
                # of a process that has open channels.
                subprocess.run([sys.executable, "-c", RAY_PREAMBLE + text], check=True)
                continue
            exec(text, namespace)
            if "with df.connect" in text:
                namespace["run"] = client.run("dock")
        elif kind == "sh":
            run_shell(text, server.address)
        elif kind == "yaml":
            Path("snippet.yaml").write_text(text)
            task = [] if "task:" in text else ["--set=task=street"]
            run_cli("runs", "create", "snippet.yaml", f"--name=yaml-{number}", *task)
        elif kind == "cmake":
            assert all(
                line in Path("examples/cpp/CMakeLists.txt").read_text()
                for line in text.splitlines()
            )
        else:
            assert kind == "csv"
    if page.name == "README.md":
        assert matches_expert_return(df.Policy.load("dock.onnx")) and namespace["action"] < -0.9


def test_config_reference_matches_proto_comments():
    generated = subprocess.check_output([sys.executable, ROOT / "docs/make_config.py"], text=True)
    assert generated == (ROOT / "docs/config.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for file, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", page.read_text())
    ):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]
