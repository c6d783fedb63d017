# The pure SCAE on moved digits, which nothing crops, centres or deskews. See docs/scae.md.
extends: scae_mnist
model:
  init_args:
    object_sets: 3
    deskew: false
    normalise_size: false
    part_capsules:
      window: 0.7
    object_capsules:
      centred: true
    views:
      rotation: 22
      log_scale_y: [-0.17, 0.2]
      shift: 0.05
      elastic: 0.025
    stages:
      parts: 0.65
      objects: 0.35
data:
  class_path: datamodules.moved_digits.MovedDigits
  init_args:
    batch_size: 128
trainer:
  max_epochs: 20
