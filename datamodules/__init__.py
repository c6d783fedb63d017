"""Data sets, and random views of their images."""
