# infogan_pure_mnist on moved digits. Its shifts are wide, so that no code can stand for a place.
extends: infogan_pure_mnist
model:
  init_args:
    views:
      rotation: 22
      log_scale_x: [-0.2, 0.25]
      log_scale_y: [-0.17, 0.2]
      shift: 0.3
      elastic: 0.025
data:
  class_path: datamodules.moved_digits.MovedDigits
trainer:
  max_epochs: 6
