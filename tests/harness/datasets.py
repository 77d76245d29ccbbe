"""Loaders for public datasets, which are not part of the project."""

import csv
from pathlib import PureWindowsPath

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from harness.paths import DATA_DIRECTORY

# Taskar's handwritten words.
OCR_PATH = DATA_DIRECTORY / "ocr/letter.data.gz"
OCR_WORDS_PER_FOLD = (626, 704, 684, 698, 693, 651, 739, 717, 690, 675)
DRIVING_DIRECTORY = DATA_DIRECTORY / "driving"

LabelledFrames = tuple[NDArray[np.uint8], NDArray[np.float32]]


def load_steering_frames(count: int | None = None) -> LabelledFrames:
    """Returns 160x320 frames of a person driving Udacity's simulator, and the steering angles.

    The frames are consecutive: the first `count`, or all 2,200.
    """
    with (DRIVING_DIRECTORY / "udacity/driving_log.csv").open() as file:
        rows = list(csv.reader(file))[:count]
    paths = (DRIVING_DIRECTORY / "udacity/IMG" / PureWindowsPath(row[0]).name for row in rows)
    frames = np.stack([np.asarray(Image.open(path)) for path in paths])
    return frames, np.array([row[3] for row in rows], np.float32)


def load_collision_frames(sequence: str) -> LabelledFrames:
    """Returns one DroNet camera sequence, resized to 160x320. Label 1 means a collision."""
    directory = DRIVING_DIRECTORY / "dronet_collision" / sequence
    paths = sorted(directory.glob("*.pgm"), key=lambda path: int(path.stem.partition("_")[2]))
    frames = [np.asarray(Image.open(path).convert("RGB").resize((320, 160))) for path in paths]
    return np.stack(frames), np.loadtxt(directory / "labels.txt", np.float32)
