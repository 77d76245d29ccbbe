# Run through generated stages, with a linear SVM for each button on 27,152 sparse features.
task: platformer
method: dagger
labels: 20_000
model: { preset: svm }
