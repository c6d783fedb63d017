# InfoGAN as in Chen et al. 2016, appendix C.1, which the study follows. See docs/methods.md.
model:
  class_path: lightning_modules.infogan.InfoGAN
  init_args:
    categories: 10
    continuous: 2
    noise: 62
    channels: [64, 128]
    hidden: 1024
    as_released: true
    generator_learning_rate: 1e-3
    optimisation:
      algorithm: adam
      learning_rate: 2e-4
      schedule: constant
      momentum: 0.5
data:
  class_path: datamodules.mnist.MNIST
  init_args:
    batch_size: 128
trainer:
  max_steps: 5000  # the authors' 50 epochs have 100 steps each
