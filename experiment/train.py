"""The training command. It imports little until the clock has started."""

import ctypes
import platform
import sys
import time

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def main(arguments: list[str] | None = None) -> None:
    started = time.monotonic()
    keep_freed_memory()
    try:
        from experiment.cli import TrainCLI
        from experiment.errors import MISTAKES, describe

        try:
            cli = TrainCLI(sys.argv[1:] if arguments is None else arguments)
        except MISTAKES as mistake:
            sys.exit(f"error: {describe(mistake)}")
        try:
            cli.run.execute(started)
        except FloatingPointError as failure:
            sys.exit(f"\nerror: {failure}.\n{cli.run.advice_after_divergence()}")
        except OSError as failure:
            sys.exit(f"\nerror: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the system, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)  # the most that glibc accepts
        libc.mallopt(M_TRIM_THRESHOLD, 512 * 2**20)
