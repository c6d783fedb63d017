# A convolutional autoencoder of deskewed digits with a GMM on its bottleneck, tuned for a CPU.
model:
  class_path: lightning_modules.autoencoder.Autoencoder
  init_args:
    channels: [16, 32]
    bottleneck: 16
    deskew: true
    optimisation:
      learning_rate: 4e-3
      weight_decay: 0.05
data:
  class_path: datamodules.mnist.MNIST
evaluation:
  assignment: majority
  headline:
    class_path: clustering.gmm.GMM
    init_args:
      clusters: 130
      regularisation: 0.02
trainer:
  max_epochs: 6
