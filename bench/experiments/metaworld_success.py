"""Success rates on Meta-World. Arguments are passed to common/metaworld_trials.py.

Meta-World needs an older MuJoCo than the other experiments, so it has its own environment.
"""

import subprocess
import sys

from common.programs import prepare_python311
from harness.paths import ROOT

python = prepare_python311("metaworld", "metaworld", "mujoco<4", "packaging", "uv")
install_arguments = "--quiet", "--reinstall-package=daggerfleet", "."
subprocess.run([python, "-m", "uv", "pip", "install", *install_arguments], cwd=ROOT, check=True)
sys.exit(subprocess.call([python, "-m", "common.metaworld_trials", *sys.argv[1:]]))
