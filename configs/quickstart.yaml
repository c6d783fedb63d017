# What `make run` trains: a short scae_mnist.yaml, on 5,000 digits that need no download.
extends: scae_mnist
model:
  init_args:
    object_sets: 2
    weights:
      prior_between: 0.28
    stages:
      parts: 0.8
      objects: 0.2
data:
  init_args:
    embedded: true
    batch_size: 64
evaluation:
  epoch_fit_size: 10000
save_each_epoch: false
trainer:
  max_epochs: 110
  check_val_every_n_epoch: 22  # an epoch takes a second
