"""A clustering as one self-contained web page. Knows nothing of torch or of run folders."""

from pathlib import Path

__path__.append(str(Path(__file__).with_name("_released")))
