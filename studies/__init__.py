"""The experiments of the sources, one command each."""
