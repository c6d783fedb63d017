# The study's dense autoencoder, 784-128-64-128-784. See docs/methods.md for what it leaves open.
model:
  class_path: lightning_modules.autoencoder.Autoencoder
  init_args:
    architecture: dense
    hidden: [128]
    bottleneck: 64
    optimisation:
      algorithm: adam
      learning_rate: 1e-3
      schedule: constant
      weight_decay: 1e-5
data:
  class_path: datamodules.mnist.MNIST
  init_args:
    batch_size: 128
evaluation:
  assignment: majority
  headline:
    class_path: clustering.gmm.GMM
    init_args:
      clusters: 130
trainer:
  max_epochs: 100
  check_val_every_n_epoch: 10
