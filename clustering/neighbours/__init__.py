"""Finds which images are alike: descriptors, nearest-neighbour search, graphs and pairs."""
