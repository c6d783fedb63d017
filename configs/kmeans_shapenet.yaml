# K-means on the principal components of small views.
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
    class_path: clustering.kmeans.KMeans
    init_args:
      clusters: 10
      pca: 50
