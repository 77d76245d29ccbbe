# Drive 300 m of a two-lane road, round parked cars.
task: road
method: dagger
labels: 2000
