"""The experiments of the sources and our own, with a command for each."""
