# A new network beside a pretrained one, for small, shaded shapes. See docs/sorting.md.
extends: folder_scratch
model:
  class_path: lightning_modules.both_networks.BothNetworks
trainer:
  limit_val_batches: 0  # each validation would run the pretrained network
  check_val_every_n_epoch: 1
