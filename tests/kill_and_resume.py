"""python -m tests.kill_and_resume [KILLS]: SIGKILL at random moments must change no result."""

import random
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.helpers import real_digits, write_mnist
from tests.interruptions import SHORT_RUNS, assert_same_run
from tests.processes import run, running

FLAGS = [
    "--data.val_size=64", "--data.batch_size=32", "--trainer.max_epochs=2",
    "--trainer.accelerator=cpu", "--trainer.log_every_n_steps=1",
    "--trainer.enable_progress_bar=false", "--save_minutes=0", "--ckpt_path=last",
]  # fmt: skip


def kill_and_resume(method, kills, folder, seed=0):
    """Kill and resume a run, every second time during a save. Return how many saves were cut."""
    digits, test = real_digits()
    root = write_mnist(folder / "data", digits.take(slice(256)), test.take(slice(64)))
    flags, unbroken = [*SHORT_RUNS[method], *FLAGS, f"--data.root={root}"], folder / "unbroken"
    run([*flags, "--run_dir", unbroken])
    seconds = _duration(unbroken)

    moments, done, in_a_save = random.Random(seed), 0, 0
    while done < kills:
        broken = Path(tempfile.mkdtemp(dir=folder))
        with running([*flags, "--run_dir", broken]) as (process,):
            while process.is_alive() and not (broken / "config.yaml").exists():
                time.sleep(0.001)
            process.join(moments.uniform(0, seconds))
            while done % 2 and process.is_alive() and not _saving(broken):
                time.sleep(0.0005)
        if (broken / "results.json").exists():  # it finished first, so draw again
            seconds = _duration(broken)
            continue
        assert process.exitcode == -signal.SIGKILL
        done, in_a_save = done + 1, in_a_save + _saving(broken)
        run([*flags, "--run_dir", broken])
        assert_same_run(broken, unbroken)
    return in_a_save


def _duration(folder):
    return (folder / "results.json").stat().st_mtime - (folder / "config.yaml").stat().st_mtime


def _saving(folder):
    return any(folder.glob("checkpoints/.last-*"))


if __name__ == "__main__":
    total, in_a_save = int(sys.argv[1]) if sys.argv[1:] else 50, 0
    for place, name in enumerate(SHORT_RUNS):
        with tempfile.TemporaryDirectory() as scratch:
            share = len(range(place, total, len(SHORT_RUNS)))
            in_a_save += kill_and_resume(name, share, Path(scratch), seed=place)
    print(f"All {total} killed runs resumed to the same result; {in_a_save} died in a save.")
