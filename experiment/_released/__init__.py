"""Import paths of release 0.1.0. Nothing else in the project uses them."""
