# Swing a pendulum up, and hold it there.
task: pendulum
method: dagger
labels: 4000
