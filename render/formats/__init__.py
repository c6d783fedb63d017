"""Readers for the parts of each mesh format that trimesh drops, or reads wrongly."""
