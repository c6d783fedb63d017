"""What several methods share: losses, heads, optimisers, modes and stored arguments."""
