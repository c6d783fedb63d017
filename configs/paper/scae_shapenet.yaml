# The published SCAE on the study's canvas for chairs. Days on a CPU. See docs/chairs.md.
model:
  class_path: lightning_modules.scae.SCAE
  init_args:
    parts: 40
    objects: 32
    initialisation: authors
    optimisation:
      algorithm: rmsprop
      learning_rate: 3e-5
      schedule: constant
      momentum: 0.9
      epsilon: 6.1035e-7  # 0.01 / batch_size^2
data:
  class_path: datamodules.shapenet_rotation.ShapeNetRotation
  init_args:
    size: 128
    invert: true
    batch_size: 128
evaluation:
  headline:
    class_path: clustering.kmeans.KMeans
    init_args:
      clusters: 10
trainer:
  max_steps: 300000
  check_val_every_n_epoch: 50
  log_every_n_steps: 500
