# What `python -m uvl` tries on writing and symbols: a new network. See docs/sorting.md.
extends: image_folder
model:
  init_args:
    temperature: 0.3  # a higher one pulls classes towards equal sizes
evaluation:
  headline:
    class_path: clustering.diffusion.Diffusion
