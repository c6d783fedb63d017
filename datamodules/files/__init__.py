"""A user's image files. Nothing here imports PyTorch, so worker processes start at once."""
