# A convolutional autoencoder of small views with a GMM on its bottleneck, tuned for a CPU.
model:
  class_path: lightning_modules.autoencoder.Autoencoder
  init_args:
    channels: [16, 32, 64]
    hidden: [256]
    bottleneck: 48
    optimisation:
      learning_rate: 4e-3
      weight_decay: 0.05
data:
  class_path: datamodules.shapenet_rotation.ShapeNetRotation
  init_args:
    size: 32
    invert: true
evaluation:
  assignment: majority
  headline:
    class_path: clustering.gmm.GMM
    init_args:
      clusters: 130
      regularisation: 0.003
      start: patches
      iterations: 20
  epoch_fit_size: 5000
trainer:
  max_epochs: 4
  check_val_every_n_epoch: 2
