# scae_mnist on digits as they come, with no deskewing or scaling. See docs/scae.md.
extends: scae_mnist
model:
  init_args:
    object_sets: 3
    deskew: false
    normalise_size: false
    stages:
      parts: 0.84
      objects: 0.16
trainer:
  max_epochs: 25
