name: libero-objectives
question: Tokens, flow matching, or flow matching insulated by tokens?
data:
  dataset: lerobot/libero
cell:
  objective: bar
  codec: {name: oat, steps: 50000, batch_size: 256}
  backbone: {name: smolvlm, model: HuggingFaceTB/SmolVLM2-500M-Video-Instruct, image_size: 256}
train: {steps: 50000, batch_size: 64, save_every: 2500}
eval: {benchmark: libero, episodes: 50, execute: 16}
vary:
  cell.objective: [bar, fm, ki]
seeds: [0, 1, 2]
