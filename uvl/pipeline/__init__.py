"""The steps from images to a result, in the order in which they run."""
