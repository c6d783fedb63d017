# DEC with a narrower autoencoder, pretrained by Adam. See docs/baselines.md.
model:
  class_path: lightning_modules.dec.DEC
  init_args:
    hidden: [256, 256, 512]
    layerwise_share: 0.4
    clustering_share: 0.35
    optimisation:
      learning_rate: 2e-3
data:
  class_path: datamodules.mnist.MNIST
  init_args:
    batch_size: 256
evaluation:
  epoch_fit_size: 3000
trainer:
  max_epochs: 30
  check_val_every_n_epoch: 2
