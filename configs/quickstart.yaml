# What `make run` trains: scae_contrastive_mnist.yaml on 5,000 digits that need no download.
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
      pool: 1000
      after_epochs: 6
    likelihood_images: 16
    optimisation:
      learning_rate: 4e-3
      weight_decay: 0.01
data:
  class_path: datamodules.mnist.MNIST
  init_args:
    embedded: true
    batch_size: 64
evaluation:
  headline:
    class_path: clustering.kmeans.KMeans
    init_args:
      clusters: 10
trainer:
  max_epochs: 24
  check_val_every_n_epoch: 4  # an epoch takes only seconds
  gradient_clip_val: 100
