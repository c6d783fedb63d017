# SCAE on its own objective alone, with a small set transformer. It is not tuned on chairs.
model:
  class_path: lightning_modules.scae.SCAE
  init_args:
    parts: 16
    objects: 20
    object_sets: 4
    part_capsules:
      channels: [32, 64, 64, 64]
      batch_norm: true
      pose_gain: 0.3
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
      smallest_scale: 0.08
      rigid_start: true
    weights:
      deformation: 200
      prior_between: 0.07
      posterior_within: 6
      posterior_between: 10
    stages:
      parts: 0.7
      objects: 0.3
      own_schedules: true
      parts_noise: 4
      parts_rate: 0.5
      templates_rate: 5
    optimisation:
      learning_rate: 6e-3
      second_beta: 0.99
data:
  class_path: datamodules.shapenet_rotation.ShapeNetRotation
  init_args:
    size: 32
    invert: true
    batch_size: 128
evaluation:
  headline:
    class_path: clustering.kmeans.KMeans
    init_args:
      clusters: 10
  epoch_fit_size: 5000
trainer:
  max_epochs: 26
