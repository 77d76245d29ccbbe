"""Locations in the checkout, and of the public data that is not part of it."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLES_DIRECTORY = ROOT / "examples"
DATA_DIRECTORY = Path(os.environ.get("DAGGERFLEET_TEST_DATA", ROOT.parent / "shared/data"))
