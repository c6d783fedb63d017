# scae_mnist_raw with a single set of object capsules, as the published model has.
extends: scae_mnist_raw
model:
  init_args:
    object_sets: 1
    stages:
      parts: 0.75
      objects: 0.25
trainer:
  max_epochs: 32
