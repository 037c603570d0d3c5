name: reference
question: With all else fixed, how much do the codec, its length, the objective and vision matter?
data:
  collect:
    benchmark: metaworld
    protocol: draft
    settings: &settings {first_picture: placed}
    tasks: &tasks
      [reach-v3, push-v3, plate-slide-v3, window-open-v3, door-open-v3, button-press-topdown-v3]
    episodes: 50
  stride: 3
cell:
  objective: bar
  codec: {name: oat, tokens: 8, width: 64, steps: 1500, batch_size: 64, learning_rate: 0.002}
  backbone: {name: smolvlm, image_size: 64, layers: 2, standardize: true}
  horizon: 8
train: {steps: 800, batch_size: 32, learning_rate: 0.0015}
eval:
  benchmark: metaworld
  protocol: draft
  settings: *settings
  tasks: *tasks
  episodes: 10
  max_steps: 200
sweeps:
  vision: {cell.blind: [true]}
  codec: {cell.codec: [bin, fast, quest]}
  prefix: {cell.codec.stop_after: [1, 2, 4]}  # The base cell decodes all 8.
  objective: {cell.objective: [fm, ki]}
seeds: [0, 1, 2]
