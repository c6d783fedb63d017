"""A sorted folder on disk: writing it, opening it, and migrating its older formats."""
