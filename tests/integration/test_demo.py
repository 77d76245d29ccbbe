"""`./run demo`."""

import sys

import daggerfleet as df
from harness.paths import EXAMPLES_DIRECTORY
from harness.processes import run_command


def test_demo_compares_cloning_and_dagger_at_equal_labels(tmp_path):
    output = run_command(sys.executable, EXAMPLES_DIRECTORY / "demo.py", cwd=tmp_path)
    rows = {line.split()[0]: line.split()[1:] for line in output.splitlines() if line}
    dagger_labels, dagger_return = rows["DAgger"][:2]
    assert rows["cloning"][0] == dagger_labels
    assert float(dagger_return) > 250
    assert df.Policy.load(tmp_path / "road.onnx").run == "demo-dagger"
