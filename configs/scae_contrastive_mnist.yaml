# SCAE, reduced and tuned for a CPU, with a contrastive loss. docs/scae.md lists the departures.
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
    views:
      rotation: 12
      log_scale_x: [-0.4, 0.2]
      log_scale_y: [-0.3, 0.1]
      shear: 0.3
      shift: 0.2
      elastic: 0.07
      clutter: 0.5
      stroke_threshold: [0.15, 0.6]
    view_agreement: true
    neighbours:
      pool: 4000
    likelihood_images: 16
    optimisation:
      learning_rate: 4e-3
      weight_decay: 0.01
data:
  class_path: datamodules.mnist.MNIST
  init_args:
    batch_size: 64
evaluation:
  headline:
    class_path: clustering.kmeans.KMeans
    init_args:
      clusters: 10
  epoch_fit_size: 5000
trainer:
  max_epochs: 8
  gradient_clip_val: 100
