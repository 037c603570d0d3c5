name: quickstart
data:
  collect:
    benchmark: metaworld
    protocol: draft
    tasks: [button-press-v3, drawer-open-v3, window-open-v3, plate-slide-v3]
    episodes: 25
  stride: 2
cell:
  objective: bar
  codec: {name: oat, tokens: 4, width: 64, steps: 1000, batch_size: 64, learning_rate: 0.002}
  backbone: {name: smolvlm, image_size: 64, layers: 2, standardize: true}
  horizon: 8
train: {steps: 900, batch_size: 32, learning_rate: 0.0015}
eval:
  benchmark: metaworld
  protocol: draft
  tasks: [button-press-v3, drawer-open-v3, window-open-v3, plate-slide-v3]
  episodes: 12
  max_steps: 200
  execute: 4
sweeps:
  codec: {cell.codec: [oat, fast]}
  objective: {cell.objective: [bar, fm]}
