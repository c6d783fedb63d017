# autoencoder_mnist on moved digits. It reconstructs turned, sheared and scaled views of them.
extends: autoencoder_mnist
model:
  init_args:
    deskew: false
    views:
      rotation: 22
      log_scale_x: [-0.2, 0.25]
      log_scale_y: [-0.17, 0.2]
      shear: 0.25
      shift: 0.05
data:
  class_path: datamodules.moved_digits.MovedDigits
evaluation:
  assignment: matched
  headline:
    init_args:
      clusters: 10
trainer:
  max_epochs: 3
