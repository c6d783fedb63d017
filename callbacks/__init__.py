"""Evaluation, pictures and progress, for any method."""

import os

__path__.append(os.path.join(__path__[0], "_released"))  # noqa: PTH118
