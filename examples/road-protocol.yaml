# The protocol of HG-DAgger (Kelly et al., 2019), for `daggerfleet compare`.
# The noise on labels given while the novice drives is an assumed model of human labelling.
task: { name: road, label_noise: 0.2 }
labels: 20_000
rounds: { first_labels: 10_000, labels: 2_000 }
beta: { schedule: exponential, decay: 0.85 }
# The expert controls the first round. This rate queries about 10% of the remaining steps.
gate: { ask_rate: 0.18 }
evaluation: { episodes: 200, version_episodes: 30 }
