# The task of examples/ocr.yaml, which says where the file is, with the default network.
task: { name: ocr, path: letter.data.gz, fold: 0 }
method: dagger
labels: 141_000
# Each word is visited three times.
learner: { samples_per_label: 8, max_samples_per_label: 8, final_samples_per_label: 4 }
evaluation: { episodes: 626 }
