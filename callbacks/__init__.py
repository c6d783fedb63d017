"""Evaluation, pictures and progress, for any method."""

from pathlib import Path

__path__.append(str(Path(__file__).with_name("_released")))
