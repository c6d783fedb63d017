# A GMM on deskewed pixels. configs/paper/gmm_mnist.yaml takes the pixels as they are.
model:
  class_path: lightning_modules.pixels.Pixels
  init_args:
    deskew: true
data:
  class_path: datamodules.mnist.MNIST
evaluation:
  assignment: majority
  headline:
    class_path: clustering.gmm.GMM
    init_args:
      clusters: 130
      pca: 40
      regularisation: 0.1
