"""Renders views of meshes into a data set on disk. It knows nothing of training."""
