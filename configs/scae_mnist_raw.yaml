# scae_mnist on digits as they come, with no deskewing or scaling. See docs/scae.md.
model:
  class_path: lightning_modules.scae.SCAE
  init_args:
    parts: 24
    objects: 40
    object_sets: 3
    part_capsules:
      channels: [32, 64, 64, 64]
      batch_norm: true
      pose_gain: 0.3
      mask_limit: 75
    object_capsules:
      encoder: linear
      sees_templates: false
      code_size: 96
      hidden: 32
      smallest_scale: 0.1
      rigid_start: true
    weights:
      deformation: 50
      prior_between: 0.07
      posterior_within: 6
      posterior_between: 10
      presence_logits: 0.012
    views:
      rotation: 12
      log_scale_x: [-0.2, 0.25]
      log_scale_y: [-0.05, 0.15]
      shear: 0.25
      shift: 0.12
      elastic: 0.05
    stages:
      parts: 0.84
      objects: 0.16
      own_schedules: true
      parts_noise: 4
      parts_rate: 0.5
      templates_rate: 5
    optimisation:
      learning_rate: 6e-3
      second_beta: 0.99
data:
  class_path: datamodules.mnist.MNIST
  init_args:
    batch_size: 128
evaluation:
  headline:
    class_path: clustering.kmeans.KMeans
    init_args:
      clusters: 10
  epoch_fit_size: 5000
trainer:
  max_epochs: 25
