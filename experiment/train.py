"""The training command. It imports little until the clock has started."""

import signal
import sys
import time

from experiment.process import prepare_process, quick_imports, quiet_event_writer


def main(arguments: list[str] | None = None) -> None:
    started = time.monotonic()
    prepare_process()
    try:
        with quick_imports():
            from experiment.cli import TrainCLI
            from experiment.errors import MISTAKES, describe
            from experiment.saving import WARNING_SIGNALS, Stopped

        try:
            run = TrainCLI(sys.argv[1:] if arguments is None else arguments).run
        except MISTAKES as mistake:
            sys.exit(f"error: {describe(mistake)}")
        try:
            with quiet_event_writer():
                run.execute(started)
        except FloatingPointError as failure:
            sys.exit(f"\nerror: {failure}.\n{run.advice_after_divergence()}")
        except OSError as failure:
            sys.exit(f"\nerror: {run.describe_failure(failure)}")
        except Stopped as stop:
            if run.trainer.is_global_zero:
                print(f"\nStopped by {stop.signal.name}. {run.how_to_continue()}", file=sys.stderr)
            if stop.signal in WARNING_SIGNALS and callable(signal.getsignal(stop.signal)):
                signal.raise_signal(stop.signal)  # for a caller that queues the job again
            sys.exit(128 + stop.signal)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":  # a sweep's way in, since `train.py` is not installed
    main()
