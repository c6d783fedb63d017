# A GMM with full covariances on the principal components of small views.
model:
  class_path: lightning_modules.pixels.Pixels
data:
  class_path: datamodules.shapenet_rotation.ShapeNetRotation
  init_args:
    size: 32
    invert: true
evaluation:
  assignment: majority
  headline:
    class_path: clustering.gmm.GMM
    init_args:
      clusters: 130
      pca: 50
      regularisation: 0.003
      start: patches
      iterations: 20
