"""Puts back what libraries change in a process as they are imported or used. It imports none."""

import logging
import os
import random
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# scikit-learn sets these so that two OpenMP libraries can share a process, which else may abort.
NEEDED_VARIABLES = "KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK"


@contextmanager
def kept_global_state() -> Iterator[None]:
    """Restore Python's random state, the environment, logging, warning filters and Ctrl-C."""
    with warnings.catch_warnings(), ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(_set_environment, dict(os.environ))
        for logger in logging.root, *logging.root.manager.loggerDict.values():
            if isinstance(logger, logging.Logger) and _is_set_up(logger):
                state = logger.level, logger.propagate, list(logger.handlers)
                restore.callback(_set_logger, logger, *state)
        handler = signal.getsignal(signal.SIGINT)  # after one Ctrl-C, Lightning ignores all others
        if handler is not None and threading.current_thread() is threading.main_thread():
            restore.callback(signal.signal, signal.SIGINT, handler)
        yield


def _set_environment(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys() - set(NEEDED_VARIABLES):
        del os.environ[name]
    os.environ.update(variables.items() - os.environ.items())


def _is_set_up(logger: logging.Logger) -> bool:
    return bool(logger.level or logger.handlers or logger is logging.root)


def _set_logger(logger: logging.Logger, level: int, propagate: bool, handlers: list) -> None:
    logger.propagate, logger.handlers = propagate, handlers
    if logger.level != level:  # setting it clears every logger's cache
        logger.setLevel(level)
