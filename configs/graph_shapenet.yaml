# The baseline for chairs: connected components of the neighbour graph, with no network.
model:
  class_path: lightning_modules.pixels.Pixels
data:
  class_path: datamodules.shapenet_rotation.ShapeNetRotation
  init_args:
    size: 32
    invert: true
evaluation:
  headline:
    class_path: clustering.graph.GraphComponents
    init_args:
      clusters: 10
      pca: 64
