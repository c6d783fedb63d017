# The study's GMM on pixels, at 48x48: 64x64 already takes over 4 GB.
model:
  class_path: lightning_modules.pixels.Pixels
data:
  class_path: datamodules.shapenet_rotation.ShapeNetRotation
  init_args:
    size: 48
evaluation:
  assignment: majority
  headline:
    class_path: clustering.gmm.GMM
    init_args:
      clusters: 130
      covariance: diagonal
      regularisation: 0.1
