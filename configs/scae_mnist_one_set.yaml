# scae_mnist on digits as they come, with one set of object capsules, as the published model has.
extends: scae_mnist
model:
  init_args:
    object_sets: 1
    deskew: false
    normalise_size: false
