# The study's GMM on raw pixels. Its "full diagonal" covariance is read as diagonal.
model:
  class_path: lightning_modules.pixels.Pixels
data:
  class_path: datamodules.mnist.MNIST
evaluation:
  assignment: majority
  headline:
    class_path: clustering.gmm.GMM
    init_args:
      clusters: 130
      covariance: diagonal
      regularisation: 0.1
