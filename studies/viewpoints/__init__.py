"""The study of how each method fares as the views of the same meshes grow fewer, or are new."""
