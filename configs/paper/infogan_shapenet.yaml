# InfoGAN after Chen et al. 2016, appendix C.5; the study has none for chairs. See docs/chairs.md.
model:
  class_path: lightning_modules.infogan.InfoGAN
  init_args:
    categories: 10
    continuous: 1
    noise: 128
    channels: [64, 128, 256]
    level_layers: 2
    hidden: 1024
    as_released: true
    generator_learning_rate: 1e-3
    optimisation:
      algorithm: adam
      learning_rate: 2e-4
      schedule: constant
      momentum: 0.5
data:
  class_path: datamodules.shapenet_rotation.ShapeNetRotation
  init_args:
    size: 64
    batch_size: 128
trainer:
  max_steps: 5000
