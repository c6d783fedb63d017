# The study's GMM on pixels, at half the side: 128x128 would take over 4 GB.
model:
  class_path: lightning_modules.pixels.Pixels
data:
  class_path: datamodules.shapenet_rotation.ShapeNetRotation
  init_args:
    size: 64
evaluation:
  assignment: majority
  headline:
    class_path: clustering.gmm.GMM
    init_args:
      clusters: 130
      covariance: diagonal
      regularisation: 0.1
