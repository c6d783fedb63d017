# SCAE, reduced for a CPU, with agreement along walks between similar views. See docs/chairs.md.
model:
  class_path: lightning_modules.scae.SCAE
  init_args:
    parts: 16
    objects: 24
    presence_noise: 0
    part_capsules:
      channels: [32, 64, 64, 64]
      batch_norm: true
      pose_gain: 0.1
      sigma: 0.5
    object_capsules:
      width: 32
      blocks: 1
      code_size: 64
      hidden: 32
      hard_mask: false
      sees_templates: false
      part_embeddings: true
      query_scale: 20
      batch_norm: true
    view_agreement: true
    neighbours:
      walk: 3000
    likelihood_images: 16
    optimisation:
      learning_rate: 4e-3
      weight_decay: 0.01
data:
  class_path: datamodules.shapenet_rotation.ShapeNetRotation
  init_args:
    size: 32
    invert: true
    batch_size: 64
evaluation:
  headline:
    class_path: clustering.kmeans.KMeans
    init_args:
      clusters: 10
  epoch_fit_size: 5000
trainer:
  max_epochs: 2
  gradient_clip_val: 100
