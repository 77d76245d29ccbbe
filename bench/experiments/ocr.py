"""Character accuracy on Taskar's handwritten words, with 10-fold cross-validation."""

import argparse
from typing import Any

from common.examples import train_example
from common.intervals import format_mean
from harness.datasets import OCR_PATH, OCR_WORDS_PER_FOLD

# The example config, and the settings that override it.
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "no-previous-letter": ("ocr", {"method": "bc", "task__previous_letter": False}),
    "supervised": ("ocr", {"method": "bc"}),
    "dagger": ("ocr", {}),
    "network": ("ocr-network", {}),
}

parser = argparse.ArgumentParser("./run long ocr", description=__doc__)
parser.add_argument("variants", nargs="*", choices=list(VARIANTS), help="default: all")
accuracies = {}
for variant in parser.parse_args().variants or VARIANTS:
    example, settings = VARIANTS[variant]
    runs = (
        train_example(
            example, **settings, task__path=OCR_PATH, task__fold=fold, evaluation__episodes=count
        )
        for fold, count in enumerate(OCR_WORDS_PER_FOLD)
    )
    percentages = accuracies[variant] = [100 * run["evaluation"]["accuracy"] for run in runs]
    by_fold = [round(percentage, 1) for percentage in percentages]
    print(f"{variant:19}{format_mean(percentages)}  by fold {by_fold}", flush=True)
if {"dagger", "supervised"} <= accuracies.keys():
    pairs = zip(accuracies["dagger"], accuracies["supervised"], strict=True)
    gains = [dagger - supervised for dagger, supervised in pairs]
    print(f"dagger - supervised, in percentage points: {format_mean(gains)}")
