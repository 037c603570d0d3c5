name: libero-backbones
question: Does the pretrained model matter, at an equal number of layers?
data:
  dataset: lerobot/libero
  stride: 2
cell:
  objective: bar
  codec: {name: oat, steps: 50000, batch_size: 256}
  backbone: {name: smolvlm, model: HuggingFaceTB/SmolVLM2-500M-Video-Instruct, image_size: 256, layers: 16}
train: {steps: 50000, batch_size: 64, save_every: 2500}
eval: {benchmark: libero, episodes: 50, execute: 16}
vary:
  cell.backbone:
    - smolvlm
    - qwen3-vl
    - {name: paligemma2, image_size: 224}
seeds: [0, 1, 2]
