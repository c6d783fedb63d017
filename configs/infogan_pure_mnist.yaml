# InfoGAN on the adversarial loss and the mutual information alone. See docs/methods.md.
model:
  class_path: lightning_modules.infogan.InfoGAN
  init_args:
    channels: [16, 32]
    hidden: 128
    weights:
      continuous: 0.1
    # D and Q see real and generated images only through these, so no code can stand for them.
    views:
      rotation: 12
      log_scale_x: [-0.25, 0.2]
      log_scale_y: [-0.15, 0.1]
      shear: 0.3
      shift: 0.15
      elastic: 0.05
      stroke_threshold: [0.15, 0.6]
    optimisation:
      algorithm: adam
      learning_rate: 1e-3
      schedule: one_cycle
      momentum: 0.5
    generator_learning_rate: 1e-3
data:
  class_path: datamodules.mnist.MNIST
  init_args:
    batch_size: 64
evaluation:
  epoch_fit_size: 5000
trainer:
  max_epochs: 10
