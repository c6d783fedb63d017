# K-means on deskewed pixels. configs/paper/kmeans_mnist.yaml takes the pixels as they are.
model:
  class_path: lightning_modules.pixels.Pixels
  init_args:
    deskew: true
data:
  class_path: datamodules.mnist.MNIST
evaluation:
  assignment: majority
  headline:
    class_path: clustering.kmeans.KMeans
    init_args:
      clusters: 10
      normalise: true
      pca: 50
