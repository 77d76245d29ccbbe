# Teach the road car yourself: daggerfleet train examples/road-teach.yaml --operator
task: { name: road, horizon: 200 }
method: hg
labels: 1500
rounds: { first_labels: 200 }
# Steering in radians, to the left, and speed in metres a second.
controls:
  safe: [0, 0]
  rest: [0, 5]
  keys:
    - { input: ArrowLeft, action: [0.25, 5] }
    - { input: ArrowRight, action: [-0.25, 5] }
    - { input: ArrowDown, action: [0, 2] }
    - { input: axis0-, action: [0.5, 5] }
    - { input: axis0+, action: [-0.5, 5] }
