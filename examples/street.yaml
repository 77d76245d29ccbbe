# Steer along a street and stop for obstacles, with DroNet (Loquercio et al., 2018).
task: street
method: dagger
labels: 1500
model: { preset: dronet }
augment: { mirror: true }
