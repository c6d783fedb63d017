# A mixture of coloured 3D volumes, for photographs of a few rigid objects. See docs/volumes.md.
model:
  class_path: lightning_modules.volumes.Volumes
  init_args:
    clusters: 10
    spare: 0
    side: 22
    ground: auto
    ground_steps: 500
    zoom: true
    upright: auto
    appearance:
      side: 12
    final_directions: 1000
    schedule:
      temperature: [0.25, 0.05]
      blur: [1.1, 0.5]
      directions: [40, 100]
      balancing: 0.85
      restart_interval: null  # with few views, a restart undoes more than it mends
    optimisation:
      learning_rate: 0.15
data:
  class_path: datamodules.image_folder.ImageFolder
  init_args:
    content: photographs
    pad: true
    size: 64
    batch_size: 384
    shortest_epoch: 24000
    trains_on_all: true
evaluation:
  epoch_fit_size: 500
trainer:
  max_steps: 400
  log_every_n_steps: 10
