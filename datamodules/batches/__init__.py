"""Slices an array of images into the batches that a method is given."""
