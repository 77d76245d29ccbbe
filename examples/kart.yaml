# Steer round a track that one can fall off, by ridge regression on 25x19 LAB features.
task: kart
method: dagger
labels: 5000
model: { preset: ridge }
