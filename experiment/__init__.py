"""The command line, run folders and checkpoints."""

import os

__path__.append(os.path.join(__path__[0], "_released"))  # noqa: PTH118
