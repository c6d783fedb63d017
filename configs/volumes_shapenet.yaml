# A mixture of 3D volumes, for rigid objects in many views. See docs/volumes.md.
model:
  class_path: lightning_modules.volumes.Volumes
  init_args:
    clusters: 10
    ground: auto
    ground_steps: 3500
    schedule:
      balancing: 0.3
      restart_interval: 14
      pruning: [0.72, 0.9]
data:
  class_path: datamodules.shapenet_rotation.ShapeNetRotation
  init_args:
    size: 64
    batch_size: 384
    shortest_epoch: 24000
evaluation:
  epoch_fit_size: 500
trainer:
  max_steps: 400
  log_every_n_steps: 10
