"""Plain arguments, which the sorter needs even when it runs no network."""

import subprocess
import sys

SLOW_TO_IMPORT = {"lightning_fabric", "matplotlib", "transformers", "torchvision"}


def test_importing_the_sorter_loads_no_slow_library():
    program = "import sys; from uvl import Sorter; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "lightning_modules.shared.plain" in loaded
    assert not SLOW_TO_IMPORT & loaded
