"""Settings of the process itself, made before PyTorch is imported."""

import ctypes
import gc
import os
import platform
import signal
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
PR_SET_PDEATHSIG = 1
LAUNCHER = "UVL_LAUNCHER_PID"


def prepare_process() -> None:
    keep_freed_memory()
    _end_with_launcher()
    # Else DDP advises against a setting that exact resume needs; see `build_trainer`.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")


@contextmanager
def quick_imports() -> Iterator[None]:
    """Modules live for ever, and searching them for garbage takes a third of the start-up."""
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # a later call would keep an earlier run's garbage
            gc.freeze()
        gc.enable()


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the system, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)  # the most that glibc accepts
        libc.mallopt(M_TRIM_THRESHOLD, 512 * 2**20)


def _end_with_launcher() -> None:
    """Lightning ends rank 0 when a rank that it started dies, but not the other way round."""
    if platform.system() == "Linux" and os.environ.get(LAUNCHER) == str(os.getppid()):
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    os.environ[LAUNCHER] = str(os.getpid())
