"""Every test of the Python SDK, on the oldest supported Python. Arguments are passed to pytest."""

import subprocess
import sys

from common.programs import prepare_python311
from harness.paths import ROOT

python = prepare_python311("oldest", "uv")
install_arguments = "--quiet", "--reinstall-package=daggerfleet", ".", "--group=test"
subprocess.run([python, "-m", "uv", "pip", "install", *install_arguments], cwd=ROOT, check=True)
pytest_arguments = ["-q", "tests/client/python", "tests/conformance", *sys.argv[1:]]
sys.exit(subprocess.call([python, "-m", "pytest", *pytest_arguments], cwd=ROOT))
