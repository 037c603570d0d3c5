name: metaworld-latent-actions
question: Do latent actions teach KI better when each view must explain the other's future?
data:
  collect:
    benchmark: metaworld
    protocol: draft
    settings: &views {cameras: [corner2, corner3]}
    tasks: &tasks [button-press-v3, drawer-open-v3, window-open-v3, plate-slide-v3]
    episodes: 15
  stride: 2
  validation: 0.2
cell:
  objective: ki
  backbone: {name: smolvlm, image_size: 64, layers: 2, standardize: true}
  horizon: 8
  latent_actions:
    {name: supervise, cross: false, dino: {image_size: 112, grid: 4},
     width: 64, layers: 1, steps: 800, batch_size: 32, learning_rate: 0.002}
train: {steps: 700, batch_size: 32, learning_rate: 0.0015}
eval:
  {benchmark: metaworld, protocol: draft, settings: *views, tasks: *tasks,
   episodes: 12, max_steps: 200, execute: 4}
vary:
  cell.latent_actions.cross: [false, true]
