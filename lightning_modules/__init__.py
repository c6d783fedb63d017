"""The methods, one to a file. `method.Method` is what they share."""

from pathlib import Path

__path__.append(str(Path(__file__).with_name("_released")))
