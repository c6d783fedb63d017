"""The command line, run folders and checkpoints."""
