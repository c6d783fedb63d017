# DINOv2, trained further on your own folder, without labels. See docs/sorting.md.
model:
  class_path: lightning_modules.adapted.Adapted
  init_args:
    backbone: facebook/dinov2-small
    blocks: 3
    views:
      rotation: 15
      log_scale_x: [-0.4, 0.1]
      log_scale_y: [-0.4, 0.1]
      shear: 0.2
      shift: 0.2
      reflect_edges: true
      lighting: 0.5
      tint: 0.15
      grey: 0.2
      blur: 0.5
      blur_sigma: [0.5, 3.0]
    optimisation:
      learning_rate: 2e-4
data:
  class_path: datamodules.image_folder.ImageFolder
  init_args:
    content: photographs
    size: 112
    batch_size: 32
evaluation:
  headline:
    class_path: clustering.diffusion.Diffusion
    init_args:
      clusters: 10
trainer:
  max_steps: 100
  limit_val_batches: 0
