# MoCo, tuned for a CPU. docs/methods.md lists the departures from the study.
model:
  class_path: lightning_modules.moco.MoCo
  init_args:
    channels: [16, 48, 96]
    features: 256
    momentum: 0.9
    queue_length: 256
    views:
      rotation: 12
      log_scale_x: [-0.4, 0.2]
      log_scale_y: [-0.3, 0.1]
      shear: 0.3
      shift: 0.2
      elastic: 0.07
      clutter: 0.4
      stroke_threshold: [0.15, 0.6]
      shift_pixels: 0
    neighbours:
      pool: 4000
      after_epochs: 3
    optimisation:
      learning_rate: 1e-2
      weight_decay: 0.1
data:
  class_path: datamodules.mnist.MNIST
  init_args:
    batch_size: 192
evaluation:
  headline:
    class_path: clustering.gmm.GMM
    init_args:
      clusters: 10
      normalise: true
      pca: 32
      regularisation: 0.05
      restarts: 10
  final_only:
    - class_path: clustering.gmm.GMM
      init_args:
        clusters: 130
        normalise: true
        pca: 32
        regularisation: 0.05
        iterations: 20
    - class_path: clustering.kmeans.KMeans
      init_args:
        clusters: 10
        normalise: true
        pca: 32
  epoch_fit_size: 5000
trainer:
  max_epochs: 7
