# What `python -m uvl` tries on writing and symbols: a new network. See docs/sorting.md.
model:
  class_path: lightning_modules.neighbour_contrast.NeighbourContrast
  init_args:
    channels: [24, 48, 64, 96]
    temperature: 0.3  # a higher one pulls classes towards equal sizes
    views:  # for drawings
      rotation: 12
      log_scale_x: [-0.35, 0.2]
      log_scale_y: [-0.25, 0.1]
      shear: 0.3
      shift: 0.15
      elastic: 0.07
      clutter: 0.5
      clutter_on_ink: 0.6
      stroke_threshold: [0.15, 0.6]
      stroke_share: 0.7
    photograph_views:
      rotation: 10
      log_scale_x: [-0.5, 0]
      log_scale_y: [-0.5, 0]
      shift: 0.25
      mirror: true
      reflect_edges: true
      lighting: 0.4
      tint: 0.15
      grey: 0.2
    neighbours:
      pool: 1500
      after_epochs: 4
      walk: 3000  # in place of the pool, if the images are dense views of objects
      links: 6
    optimisation:
      learning_rate: 6e-3
      weight_decay: 0.1
data:
  class_path: datamodules.image_folder.ImageFolder
  init_args:
    batch_size: 64
evaluation:
  headline:
    class_path: clustering.diffusion.Diffusion
    init_args:
      clusters: 10
  epoch_fit_size: 3000
trainer:  # with no max_epochs, the number of images sets the length
  check_val_every_n_epoch: 2
