"""The command line, run folders and checkpoints."""

from pathlib import Path

__path__.append(str(Path(__file__).with_name("_released")))
