# Cloning pays for a slip until the episode ends, and DAgger learns to climb back.
task: { name: tightrope, horizon: 40, slip: 0.002 }
method: dagger
labels: 10_000
