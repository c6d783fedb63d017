# The study's K-means on raw pixels.
model:
  class_path: lightning_modules.pixels.Pixels
data:
  class_path: datamodules.mnist.MNIST
evaluation:
  assignment: majority
  headline:
    class_path: clustering.kmeans.KMeans
    init_args:
      clusters: 10
