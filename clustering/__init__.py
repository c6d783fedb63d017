"""Clusterers, the naming of clusters, and scores. Knows nothing of Lightning."""
