"""libFuzzer, with ASan and UBSan, on the batch, space, config, CSV and task file parsers."""

import argparse
import subprocess
import sys

from common.programs import build_preset

parser = argparse.ArgumentParser("./run long fuzz", description=__doc__)
parser.add_argument("--seconds", type=int, default=300)
flags = parser.parse_args()
build_directory = build_preset("fuzz", "fuzz")
corpus_directory = build_directory / "corpus"
corpus_directory.mkdir(exist_ok=True)
# With no iterations, the release build of the program only writes the seed corpus.
subprocess.run(["fuzz", "0", corpus_directory], check=True, stdout=subprocess.DEVNULL)
command = [str(build_directory / "bin/fuzz"), str(corpus_directory), "-seed=1"]
command += [f"-max_total_time={flags.seconds}", "-timeout=2", "-malloc_limit_mb=256"]
command += ["-verbosity=0", "-print_final_stats=1"]
environment = {"ASAN_OPTIONS": "detect_container_overflow=0"}
sys.exit(subprocess.call(command, cwd=build_directory, env=environment))
