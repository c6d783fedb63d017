# moco_mnist on moved digits. Its network averages over all places, so a shift changes little.
extends: moco_mnist
model:
  init_args:
    backbone: pooled_cnn
    channels: [24, 48, 64, 96]
    views:
      rotation: 22
      log_scale_x: [-0.3, 0.25]
      log_scale_y: [-0.25, 0.2]
      shift: 0.2
      elastic: 0.05
data:
  class_path: datamodules.moved_digits.MovedDigits
evaluation:
  final_only: []
