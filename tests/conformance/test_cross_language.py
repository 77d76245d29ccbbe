"""The C++ and Python SDKs produce identical `sync` runs. worker.py describes the task."""

import numpy as np
import pytest

from harness.counter_task import LANGUAGES

# These columns identify the process and the wall time, so they differ between any two runs.
NONDETERMINISTIC_COLUMNS = {"source", "time"}


def test_sync_run_with_fractional_beta_is_identical_in_both_languages(
    create_counter_run, start_worker
):
    datasets, policies = [], []
    for language in LANGUAGES:
        run = create_counter_run(
            sync=True,
            seed=7,
            labels=600,
            rounds={"first_labels": 100, "labels": 500},
            beta={"schedule": "exponential", "decay": 0.5},
        )
        start_worker(language).wait()
        datasets.append(run.dataset())
        policies.append(run.policy("latest").onnx)
        run.delete()

    cpp_dataset, python_dataset = datasets
    expert_fraction = cpp_dataset["expert_in_control"][cpp_dataset["version"] > 0].mean()
    assert expert_fraction == pytest.approx(0.5, abs=0.1)
    assert cpp_dataset.keys() == python_dataset.keys()
    for name in sorted(cpp_dataset.keys() - NONDETERMINISTIC_COLUMNS):
        np.testing.assert_array_equal(python_dataset[name], cpp_dataset[name], err_msg=name)
    assert policies[0] == policies[1]
