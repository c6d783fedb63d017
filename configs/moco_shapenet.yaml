# MoCo, tuned for a CPU, with pairs from walks between similar views. See docs/chairs.md.
model:
  class_path: lightning_modules.moco.MoCo
  init_args:
    channels: [16, 32, 64]
    features: 128
    momentum: 0.9
    queue_length: 256
    views:
      rotation: 0
      shift_pixels: 0
    neighbours:
      walk: 3000
    optimisation:
      learning_rate: 1e-2
      weight_decay: 0.1
data:
  class_path: datamodules.shapenet_rotation.ShapeNetRotation
  init_args:
    size: 32
    invert: true
    batch_size: 192
evaluation:
  assignment: majority
  headline:
    class_path: clustering.gmm.GMM
    init_args:
      clusters: 130
      normalise: true
      pca: 16
      regularisation: 0.05
      iterations: 20
  others:
    - class_path: clustering.kmeans.KMeans
      init_args:
        clusters: 10
        normalise: true
        pca: 16
  epoch_fit_size: 5000
trainer:
  max_epochs: 4
