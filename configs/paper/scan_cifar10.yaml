# SCAN with its authors' released settings for CIFAR-10. Not trained to the end; see docs/baselines.md.
model:
  class_path: lightning_modules.scan.SCAN
  init_args:
    backbone: resnet18_cifar
    features: 512
    projection: 128
    temperature: 0.1
    nearest_neighbours: 20
    entropy_weight: 5
    confidence_threshold: 0.99
    pretext_share: 0.6667  # 500 epochs, and then 50 of clustering
    self_labelling_share: 0.2667  # 200 epochs
    augmentation:
      crop_area: [0.2, 1]
      mirror: true
      colour_jitter: 0.8
      grey: 0.2
      luma: true
    strong_augmentation:
      mirror: true
      rand_augment: 4
      cutout: 0.5
    optimisation:
      algorithm: sgd
      learning_rate: 0.4
      warm_up: 0
      weight_decay: 1e-4
data:
  class_path: datamodules.torchvision_data.TorchvisionData
  init_args:
    name: cifar10
    batch_size: 512
trainer:
  max_epochs: 750
  check_val_every_n_epoch: 10
