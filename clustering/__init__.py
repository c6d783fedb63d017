"""Clusterers, the naming of clusters, and their scores. The package does not use Lightning."""
