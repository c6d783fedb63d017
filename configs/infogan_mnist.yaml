# InfoGAN, reduced and tuned for a CPU. docs/methods.md lists the departures from the study.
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
    views:
      rotation: 12
      log_scale_x: [-0.4, 0.2]
      log_scale_y: [-0.3, 0.1]
      shear: 0.3
      shift: 0.2
      elastic: 0.07
      clutter: 0.4
      stroke_threshold: [0.15, 0.6]
    neighbours:
      pool: 2000
    kmeans_epoch: 3
    optimisation:
      algorithm: adam
      learning_rate: 4e-3
      schedule: one_cycle
      momentum: 0.5
    generator_learning_rate: 1e-3
data:
  class_path: datamodules.mnist.MNIST
  init_args:
    batch_size: 128
evaluation:
  epoch_fit_size: 5000
trainer:
  max_epochs: 7
