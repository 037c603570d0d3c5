name: metaworld-schedules
question: What does decoding several tokens at once cost?
data:
  collect:
    benchmark: metaworld
    protocol: draft
    settings: &settings {first_picture: placed}
    tasks: &tasks [button-press-v3, drawer-open-v3, window-open-v3, faucet-open-v3, reach-v3, push-v3]
    episodes: 40
  stride: 2
cell:
  objective: {name: bar, schedule: token-wise}
  codec: {name: oat, width: 128, steps: 3000, batch_size: 64, learning_rate: 0.001}
  backbone: {name: smolvlm, image_size: 128, layers: 2, standardize: true}
  horizon: 16
train: {steps: 2000, batch_size: 32, learning_rate: 0.001}
eval:
  benchmark: metaworld
  protocol: draft
  settings: *settings
  tasks: *tasks
  episodes: 10
  max_steps: 200
  execute: 8
vary:
  cell.objective.schedule: [token-wise, 2, growing, one-block]
seeds: [0, 1, 2]
