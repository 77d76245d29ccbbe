"""Installation outside the checkout: from the conda package, the wheel, and the git URL."""

import json
import re
import shutil
import subprocess
import sys

import pytest

import daggerfleet as df
from harness.envs import matches_expert_return
from harness.paths import EXAMPLES_DIRECTORY, ROOT
from harness.processes import run_command
from harness.toolchain import get_tools_directory

pytestmark = pytest.mark.timeout(600)


def run_uv(*arguments):
    run_command(get_tools_directory() / "bin/uv", *arguments)


def read_readme_script():
    return re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]


@pytest.fixture(scope="module")
def install_directory(tmp_path_factory):
    """Follows docs/install.md, and installs the wheel on the oldest supported Python."""
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not on PATH")
    directory = tmp_path_factory.mktemp("install")
    instructions = (ROOT / "docs/install.md").read_text()
    conda_command = re.search(r"```sh\n./run package\n(.*)\n", instructions)[1].split()
    run_command(ROOT / "run", "package", directory / "dist")
    run_command(*conda_command, "gxx=16", "cmake=4.4", "ninja", "--quiet", cwd=directory)
    run_uv("venv", "--python=3.11", directory / "python")
    (wheel,) = directory.glob("dist/*.whl")
    sdk = f"{wheel}[gymnasium,arrow,hdf5,lerobot]"
    test_packages = "pytest", "pytest-timeout", "hypothesis", "scipy", "onnx"
    run_uv("pip", "install", f"--python={directory}/python", sdk, *test_packages)
    return directory


@pytest.fixture
def isolated(install_directory, tmp_path):
    """Subprocess options that hide the checkout and its toolchain."""
    search_path = f"{install_directory}/python/bin:{install_directory}/env/bin:/usr/bin:/bin"
    return {"cwd": tmp_path, "env": {"PATH": search_path, "HOME": str(tmp_path)}}


def test_packaged_programs_train_without_toolchain_libraries(install_directory, isolated, tmp_path):
    libraries = run_command("ldd", install_directory / "env/bin/daggerfleet-server", **isolated)
    assert str(get_tools_directory()) not in libraries
    for program in (
        ["daggerfleet"],
        ["daggerfleet-server"],
        ["daggerfleet-worker"],
        [ROOT / "run"],
        ["python", "-m", "daggerfleet.worker"],
    ):
        assert run_command(*program, "--version", **isolated).strip() == df.__version__
    (tmp_path / "road.yaml").write_text("{task: road, labels: 2000}")
    result = json.loads(run_command("daggerfleet", "train", "road.yaml", "--json", **isolated))
    assert result["evaluation"]["mean_return"] > 150


def test_readme_script_trains_from_wheel_and_reports_missing_server(
    install_directory, isolated, tmp_path
):
    command = ["python", "-c", read_readme_script()]
    run_command(*command, **isolated)
    assert matches_expert_return(df.Policy.load(tmp_path / "dock.onnx"))
    isolated["env"]["PATH"] = f"{install_directory}/python/bin"
    stderr = subprocess.run(command, capture_output=True, text=True, **isolated).stderr
    assert "daggerfleet-server is not on PATH" in stderr
    assert "conda package" in stderr


def test_readme_script_trains_from_git_url(isolated, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip(f"{ROOT} is not a git checkout")
    venv = tmp_path / "venv"
    run_uv("venv", f"--python={sys.executable}", venv)
    run_uv("pip", "install", f"--python={venv}", f"daggerfleet[gymnasium] @ git+file://{ROOT}")
    run_command(venv / "bin/python", "-c", read_readme_script(), **isolated)
    assert matches_expert_return(df.Policy.load(tmp_path / "dock.onnx"))


def test_cpp_example_builds_against_package(install_directory, isolated, server, tmp_path):
    source_directory = shutil.copytree(EXAMPLES_DIRECTORY / "cpp", tmp_path / "source")
    flags = "-GNinja", "-DCMAKE_CXX_COMPILER=g++", f"-DCMAKE_PREFIX_PATH={install_directory}/env"
    run_command("cmake", "-S", source_directory, "-B", "build", *flags, **isolated)
    run_command("cmake", "--build", "build", **isolated)
    run_command("build/dock", server.address, "dock.onnx", **isolated)
    assert matches_expert_return(df.Policy.load(tmp_path / "dock.onnx"))


def test_sdk_tests_pass_on_oldest_python(isolated):
    """A short version of `./run long oldest`."""
    names = "test_recorder.py", "test_run.py", "test_client.py", "formats"
    paths = (ROOT / "tests/client/python" / name for name in names)
    isolated["env"]["DAGGERFLEET_TOOLS"] = str(get_tools_directory())
    output = run_command("python", "-m", "pytest", "-q", "-pno:cacheprovider", *paths, **isolated)
    assert " passed" in output
