# K-means on the pixels of moved digits, which nothing centres or deskews.
extends: kmeans_mnist
model:
  init_args:
    deskew: false
data:
  class_path: datamodules.moved_digits.MovedDigits
evaluation:
  assignment: matched
