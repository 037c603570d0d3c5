name: metaworld-heads
question: Does a world model's prior or a behavior prior help a flow-matching policy?
data:
  collect:
    benchmark: metaworld
    protocol: draft
    tasks: &tasks [button-press-v3, drawer-open-v3, window-open-v3, plate-slide-v3]
    episodes: 25
  stride: 2
  validation: 0.2
cell:
  objective: fm
  backbone: {name: smolvlm, image_size: 64, layers: 2, standardize: true}
  horizon: 8
train: {steps: 900, batch_size: 32, learning_rate: 0.0015}
eval: {benchmark: metaworld, protocol: draft, tasks: *tasks, episodes: 12, max_steps: 200, execute: 4}
vary:
  cell.head:
    - none
    - {name: world-pilot, dino: &dino {image_size: 112}, future_width: 64,
       width: 64, layers: 2, folds: 2, steps: 500, batch_size: 64, learning_rate: 0.002}
    - {name: behavior-vla, dino: *dino,
       width: 64, layers: 2, steps: 1000, batch_size: 16, learning_rate: 0.002}
