# InfoGAN, reduced for a CPU, with agreement along walks between similar views. See docs/chairs.md.
model:
  class_path: lightning_modules.infogan.InfoGAN
  init_args:
    channels: [16, 32]
    hidden: 128
    weights:
      continuous: 0.3
      feature_agreement: 50
      code_agreement: 2
    view_agreement: true
    neighbours:
      walk: 3000
    kmeans_epoch: 1
    optimisation:
      algorithm: adam
      learning_rate: 4e-3
      schedule: one_cycle
      momentum: 0.5
    generator_learning_rate: 1e-3
data:
  class_path: datamodules.shapenet_rotation.ShapeNetRotation
  init_args:
    size: 32
    invert: true
    batch_size: 128
evaluation:
  epoch_fit_size: 5000
trainer:
  max_epochs: 3
