# Read handwritten words from left to right, as in the DAgger paper (Ross, Gordon and Bagnell, 2011).
# The words are Rob Kassel's, prepared by Ben Taskar. Get letter.data.gz from
# https://ai.stanford.edu/~btaskar/ocr/ and name it with --set task.path=FILE.
task: { name: ocr, path: letter.data.gz, fold: 0 }
method: dagger
# The paper's 20 rounds, each about one pass over the other nine folds.
labels: 940_000
rounds: { labels: 47_000 }
# The paper's learner. examples/ocr-network.yaml has the default one.
model: { preset: svm }
# Every round repeats each word, so one sample per label is enough.
learner: { samples_per_label: 1, max_samples_per_label: 1, final_samples_per_label: 1 }
# Every word of fold 0.
evaluation: { episodes: 626 }
