"""Meshes to views to a data set on disk. It knows nothing of training."""
