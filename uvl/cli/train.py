"""The training command. It imports little until the clock has started."""

import signal
import sys
import time

from uvl.cli.process import (
    importing_from_working_directory,
    prepare_process,
    quick_imports,
    quiet_event_writer,
)


def main(arguments: list[str] | None = None) -> None:
    started = time.monotonic()
    prepare_process()
    try:
        with quick_imports():
            from uvl.messages import MISTAKES, describe
            from uvl.training.checkpoints.saving import WARNING_SIGNALS, Stopped
            from uvl.training.command import Command
            from uvl.training.isolation import flushing_denormals
            from uvl.training.runner import run_method

        try:
            # The first must come before PyTorch starts its threads.
            with flushing_denormals(), quiet_event_writer(), importing_from_working_directory():
                command = Command(sys.argv[1:] if arguments is None else arguments)
                run_method(command.model, command.datamodule, command.settings, started)
        except (FloatingPointError, *MISTAKES) as failure:
            notes = getattr(failure, "__notes__", None)
            if notes and not isinstance(failure, FloatingPointError | OSError):
                raise  # the settings were checked, so this is a fault in the code
            sys.exit(f"\nerror: {notes[-1]}" if notes else f"error: {describe(failure)}")
        except Stopped as stop:
            for note in getattr(stop, "__notes__", []):
                print(f"\n{note}", file=sys.stderr)
            if stop.signal in WARNING_SIGNALS and callable(signal.getsignal(stop.signal)):
                signal.raise_signal(stop.signal)  # for a caller that queues the job again
            sys.exit(128 + stop.signal)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":  # a sweep's way in, since `train.py` is not installed
    main()
