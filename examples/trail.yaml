# Follow a forest trail from a camera, with the network of Giusti et al. (2016). The expert is a
# hiker with three cameras, and the side ones' views are labelled as turns.
task: trail
method: bc
labels: 600
model: { preset: trail }
augment: { mirror: true }
