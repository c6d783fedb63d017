# The study's MoCo with AlexNet. Where it is silent, values are He et al.'s; see docs/chairs.md.
model:
  class_path: lightning_modules.moco.MoCo
  init_args:
    backbone: alexnet
    features: 128
    projection: null
    momentum: 0.999
    queue_length: 64
    batch_negatives: false
    temperature: 0.07
    views:
      rotation: 20
      # A random crop of 112 from 128 pixels, enlarged to 128 again.
      log_scale_x: [-0.1335, -0.1335]
      log_scale_y: [-0.1335, -0.1335]
      shift: 0.125
      shift_pixels: 0
    optimisation:
      algorithm: sgd
      learning_rate: 0.01
      schedule: constant
      momentum: 0.9
      weight_decay: 1e-4
data:
  class_path: datamodules.shapenet_rotation.ShapeNetRotation
  init_args:
    size: 128
    batch_size: 100
evaluation:
  assignment: majority
  headline:
    class_path: clustering.gmm.GMM
    init_args:
      clusters: 130
      normalise: true
trainer:
  max_epochs: 100
  check_val_every_n_epoch: 10
