# One small, frozen network: five times as fast as the default, and less right.
# See docs/sorting.md.
model:
  class_path: lightning_modules.pretrained.Pretrained
  init_args:
    backbone: facebook/dinov2-small
    patches: true
    half_precision: true
    integers: true
data:
  class_path: datamodules.image_folder.ImageFolder
  init_args:
    content: photographs
    size: 168
evaluation:
  headline:
    class_path: clustering.diffusion.Diffusion
    init_args:
      clusters: 10
