name: quickstart
data:
  collect:
    benchmark: metaworld
    protocol: draft
    tasks: [button-press-v3, drawer-open-v3, window-open-v3, plate-slide-v3]
    episodes: 25
  stride: 3
cell:
  objective: bar
  codec: {name: oat, tokens: 4, width: 64, decoder_layers: 2, steps: 1000, learning_rate: 2e-3}
  backbone: {name: smolvlm, image_size: 128, layers: 2, standardize: true}
  horizon: 8
train: {steps: 600, batch_size: 32, learning_rate: 5e-4}
eval:
  benchmark: metaworld
  protocol: draft
  tasks: [button-press-v3, drawer-open-v3, window-open-v3, plate-slide-v3]
  episodes: 12
  max_steps: 200
sweeps:
  codec: {cell.codec: [oat, bin]}
  objective: {cell.objective: [bar, fm]}
