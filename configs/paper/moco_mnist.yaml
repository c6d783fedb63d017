# The study's MoCo. Where it is silent, values are He et al.'s; see docs/methods.md.
model:
  class_path: lightning_modules.moco.MoCo
  init_args:
    backbone: strided_two_layer
    features: 128
    projection: null
    momentum: 0.999
    queue_length: 64
    batch_negatives: false
    temperature: 0.07
    views:
      rotation: 20
      shift_pixels: 4
    optimisation:
      algorithm: sgd
      learning_rate: 0.01
      schedule: constant
      momentum: 0.9
      weight_decay: 1e-4
data:
  class_path: datamodules.mnist.MNIST
  init_args:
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
