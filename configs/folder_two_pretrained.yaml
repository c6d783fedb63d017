# What `python -m uvl` takes for most folders, with a weight that it measures. See docs/sorting.md.
model:
  class_path: lightning_modules.two_pretrained.TwoPretrained
  init_args:
    backbone: google/siglip2-base-patch16-224
    second: facebook/dinov2-small
    second_side: 168
    second_weight: 0.5
data:
  class_path: datamodules.image_folder.ImageFolder
  init_args:
    content: photographs
    size: 224
evaluation:
  headline:
    class_path: clustering.diffusion.Diffusion
    init_args:
      clusters: 10
