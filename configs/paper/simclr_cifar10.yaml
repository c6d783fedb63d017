# SimCLR with its authors' released settings for CIFAR-10. Not trained to the end; see docs/baselines.md.
model:
  class_path: lightning_modules.simclr.SimCLR
  init_args:
    backbone: resnet18_cifar
    features: 512
    projection: 128
    temperature: 0.5
    augmentation:
      crop_area: [0.08, 1]
      mirror: true
      colour_jitter: 0.8
      grey: 0.2
      luma: true
    optimisation:
      algorithm: lars
      learning_rate: 2  # 1 for each 256 images of a batch
      warm_up: 0.01
      weight_decay: 1e-6
data:
  class_path: datamodules.torchvision_data.TorchvisionData
  init_args:
    name: cifar10
    batch_size: 512
evaluation:
  headline:
    class_path: clustering.kmeans.KMeans
    init_args:
      clusters: 10
      normalise: true
  supervised_probes: true
trainer:
  max_epochs: 1000
  check_val_every_n_epoch: 20
