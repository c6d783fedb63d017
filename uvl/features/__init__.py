"""Chooses and builds the network for a folder, and embeds its images through a cache."""
