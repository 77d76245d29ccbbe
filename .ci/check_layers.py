"""Checks that C++ includes follow the layers below, and that the layers have no cycle."""

import re
import sys
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
INCLUDE = re.compile(r'^#include "daggerfleet/([^"]+)"', re.MULTILINE)

# A layer is a path prefix, and a file belongs to the longest one that matches. A file may include
# its own layer, the layers listed here, and transitively the layers that those list.
DEPENDENCIES: dict[str, list[str]] = {
    "v1/": [],  # Generated from proto/.
    "store/": ["v1/"],  # Generated from proto/.
    "core/util/": ["v1/"],
    "core/data/": ["core/util/"],
    "core/config/": ["core/util/"],
    "core/policy/": ["core/data/"],
    "client/cpp/": ["core/config/", "core/policy/"],
    "client/cpp/csv/": ["core/data/"],
    "worker/": ["client/cpp/"],
    "worker/rollout/": ["worker/"],
    "worker/sdk.h": ["worker/rollout/"],
    "worker/tasks/": ["worker/rollout/"],
    "worker/main.cc": ["worker/tasks/"],
    "worker/cli/output/": ["worker/"],
    "worker/cli/local/": ["client/cpp/"],
    "worker/cli/report/": [
        "worker/cli/output/",
        "worker/tasks/",
        "client/cpp/csv/",
        "server/http/web/",
    ],
    "worker/cli/": ["worker/cli/local/", "worker/cli/report/"],
    "server/http/web/": [],  # Static assets, which the CLI also embeds for its report.
    "server/store/": ["store/", "core/config/", "core/policy/"],
    "server/auth/": ["server/store/"],
    "server/teleop/": ["core/policy/"],
    "server/registry/": ["server/store/"],
    "server/dataset/": ["server/store/"],
    "server/onnx/": ["store/", "core/policy/"],
    "server/learner/model/": ["server/dataset/", "server/onnx/", "server/registry/"],
    "server/learner/trainers/": ["server/learner/model/"],
    "server/learner/": ["server/learner/trainers/"],
    "server/config/": ["server/learner/", "server/teleop/"],
    "server/coordinator/": ["server/config/"],
    "server/http/": ["server/auth/", "server/dataset/", "server/http/web/"],
    "server/rpc/": ["server/auth/", "server/coordinator/"],
    "server/server.": ["server/http/", "server/rpc/"],
    "server/main.cc": ["server/server."],
}


def find_layer(path: str) -> str | None:
    return max((layer for layer in DEPENDENCIES if path.startswith(layer)), key=len, default=None)


def compute_allowed_layers() -> dict[str, set[str]]:
    """Returns the layers that each layer may include. Raises CycleError if they form a cycle."""
    allowed: dict[str, set[str]] = {}
    for layer in TopologicalSorter(DEPENDENCIES).static_order():
        allowed[layer] = {layer}.union(*(allowed[direct] for direct in DEPENDENCIES[layer]))
    return allowed


def find_violations() -> Iterator[str]:
    allowed = compute_allowed_layers()
    for directory in "client/cpp", "core", "server", "worker":
        for file in sorted((ROOT / directory).rglob("*")):
            if file.suffix not in {".cc", ".h"} or "node_modules" in file.parts:
                continue
            path = file.relative_to(ROOT).as_posix()
            layer = find_layer(path)
            if layer is None:
                yield f"{path}: belongs to no layer; add its directory to .ci/check_layers.py"
                continue
            for header in INCLUDE.findall(file.read_text()):
                if find_layer(header) not in allowed[layer]:
                    yield f"{path}: the layer {layer} must not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(find_violations()) or 0)
