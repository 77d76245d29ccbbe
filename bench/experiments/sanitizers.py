"""The concurrency tests under TSan, and all tests under ASan and UBSan.

Unrecognized arguments are passed to pytest.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common.programs import build_preset
from harness.paths import ROOT
from harness.toolchain import get_tools_directory


def run_tsan_tests() -> bool:
    """Returns whether they passed."""
    program = build_preset("tsan", "concurrency-tests") / "bin/concurrency-tests"
    # RocksDB and LibTorch are prebuilt, so TSan cannot observe their synchronization.
    options = {"TSAN_OPTIONS": "ignore_noninstrumented_modules=1 detect_deadlocks=0"}
    return subprocess.call([program, "--gtest_repeat=5"], env=os.environ | options) == 0


def run_asan_tests(pytest_arguments: list[str]) -> bool:
    """Returns whether they passed, with no sanitizer report."""
    build_directory = build_preset("asan", "all")
    ctest = [str(get_tools_directory() / "bin/ctest"), "--test-dir", str(build_directory)]
    pytest = ["pytest", "--timeout=900", "-m", "not resource_bound and not realtime"]
    # The tests discard the stderr of many processes, so the sanitizers write reports to files.
    with (
        tempfile.TemporaryDirectory() as report_directory,
        tempfile.NamedTemporaryFile("w") as suppressions,
    ):
        suppressions.write("leak:cpuinfo_x86_linux_init\n")  # ONNX Runtime leaks 32 bytes once.
        suppressions.flush()
        environment = os.environ | {
            "PATH": f"{build_directory}/bin:{os.environ['PATH']}",
            # The prebuilt Protobuf library resizes its containers without annotating them.
            "ASAN_OPTIONS": f"log_path={report_directory}/asan detect_container_overflow=0",
            "LSAN_OPTIONS": f"suppressions={suppressions.name} print_suppressions=0",
            "UBSAN_OPTIONS": f"log_path={report_directory}/ubsan print_stacktrace=1",
        }
        exit_codes = [
            subprocess.call(command, cwd=ROOT, env=environment)
            for command in ([*ctest, "--output-on-failure"], [*pytest, *pytest_arguments])
        ]
        report_paths = list(Path(report_directory).iterdir())
        for path in report_paths:
            print(path.read_text())
    return not any(exit_codes) and not report_paths


parser = argparse.ArgumentParser("./run long sanitizers", description=__doc__)
parser.add_argument("--only", choices=["tsan", "asan"])
flags, unrecognized_arguments = parser.parse_known_args()
passed = True
if flags.only != "asan":
    passed &= run_tsan_tests()
if flags.only != "tsan":
    passed &= run_asan_tests(unrecognized_arguments)
sys.exit(0 if passed else 1)
