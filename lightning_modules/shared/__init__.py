"""What several methods share: losses, kernels, modes and stored arguments."""
