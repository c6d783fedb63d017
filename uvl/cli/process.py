"""Settings of the process itself, made before PyTorch is imported."""

import ctypes
import gc
import os
import platform
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
PR_SET_PDEATHSIG = 1
LAUNCHER = "UVL_LAUNCHER_PID"
# The variables by which each is known, and that hold a process's rank and the number of ranks.
LAUNCHERS = (
    ("TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE"),
    ("SLURM_STEP_ID", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
OUR_PACKAGES = "clustering", "datamodules", "lightning_modules", "render"


def prepare_process() -> None:
    keep_freed_memory()
    _end_with_launcher()
    warnings.formatwarning = lambda text, *_, **__: f"warning: {text}\n"  # with no line of our code
    # Else DDP advises against a setting that exact resume needs; see `make_trainer`.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # the CPU takes what MPS lacks


def rank_among_machines() -> tuple[int, int]:
    """This process's rank and the number of ranks, if `torchrun` or `srun` has started several."""
    for sign, rank, count in LAUNCHERS:
        if {sign, rank, count} <= os.environ.keys():
            return int(os.environ[rank]), int(os.environ[count])
    return 0, 1


@contextmanager
def importing_from_working_directory() -> Iterator[None]:
    """Let a `class_path` name a module in the working directory, unless it hides one of ours."""
    for name in OUR_PACKAGES:
        import_module(name)
    usual = sys.path.copy()
    if not sys.flags.safe_path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        yield
    finally:
        sys.path[:] = usual


@contextmanager
def exiting_on_sigterm() -> Iterator[None]:
    """Have SIGTERM unwind the stack as Ctrl-C does, so that temporary files and workers go."""

    def leave(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # a second one must not cut the cleaning short
        sys.exit(128 + number)

    usual = signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)


@contextmanager
def quiet_event_writer() -> Iterator[None]:
    """Hide the traceback of a failed write in TensorBoard's thread. Its caller gets the error."""
    usual = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        writes_events = type(failure.thread).__module__.startswith("tensorboard")
        if not (writes_events and isinstance(failure.exc_value, OSError)):
            usual(failure)

    threading.excepthook = hook
    try:
        yield
    finally:
        threading.excepthook = usual


@contextmanager
def quick_imports() -> Iterator[None]:
    """Pause garbage collection during imports, where it takes a third of the start-up."""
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
    """Have a rank die with the process that started it, which Lightning does not see to."""
    if platform.system() == "Linux" and os.environ.get(LAUNCHER) == str(os.getppid()):
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    os.environ[LAUNCHER] = str(os.getpid())
