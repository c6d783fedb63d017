"""python -m benchmarks.imports: the time of `import uvl` against that of `import torch`."""

import statistics
import subprocess
import sys

ROUNDS = 3
STATEMENTS = "import torch", "import uvl", "from uvl import Sorter"
CLOCK = "import time; start = time.process_time(); {}; print(time.process_time() - start)"


def seconds(statement: str) -> float:
    """Of the processor, in a new interpreter."""
    return float(subprocess.check_output([sys.executable, "-c", CLOCK.format(statement)]))


def main() -> None:
    rounds = [[seconds(statement) for statement in STATEMENTS] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for statement, median in zip(STATEMENTS, medians, strict=True):
        print(f"{statement}: {1e3 * median:,.1f} ms, {median / medians[0]:.4f}x")


if __name__ == "__main__":
    main()
