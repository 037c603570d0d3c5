name: libero-codecs
question: Which action language serves an autoregressive policy best?
data:
  dataset: lerobot/libero
cell:
  objective: bar
  codec: {name: oat, steps: 50000, batch_size: 256}
  backbone: {name: smolvlm, model: HuggingFaceTB/SmolVLM2-500M-Video-Instruct, image_size: 256}
train: {steps: 50000, batch_size: 64, save_every: 2500}
eval: {benchmark: libero, episodes: 50, execute: 16}
vary:
  cell.codec: [oat, bin, fast, quest, acodec, boat]
seeds: [0, 1, 2]
