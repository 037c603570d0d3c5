# For a GPU. First: praxis-vla import robotwin FOLDER_OF_DEMO_CLEAN_DATA --out robotwin-demos
name: robotwin-objectives
question: Which objective carries over best from clean demonstrations to randomized scenes?
data: {dataset: robotwin-demos}
cell: {objective: bar, codec: oat, backbone: smolvlm, horizon: 32}
train: {steps: 30000, batch_size: 64}
eval:
  - {name: easy, benchmark: robotwin, protocol: easy, tasks: &tasks [stack_blocks_two, handover_block, lift_pot]}
  - {name: hard, benchmark: robotwin, protocol: hard, tasks: *tasks}
vary:
  cell.objective: [bar, fm, ki]
seeds: [0, 1, 2]
