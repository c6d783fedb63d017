# The study's fully convolutional autoencoder, with 200 features. See docs/chairs.md.
model:
  class_path: lightning_modules.autoencoder.Autoencoder
  init_args:
    architecture: pooled
    channels: [16, 8]
    optimisation:
      algorithm: adam
      learning_rate: 1e-3
      schedule: constant
data:
  class_path: datamodules.shapenet_rotation.ShapeNetRotation
  init_args:
    size: 64
    batch_size: 128
evaluation:
  assignment: majority
  headline:
    class_path: clustering.gmm.GMM
    init_args:
      clusters: 130
trainer:
  max_epochs: 30
  check_val_every_n_epoch: 10
