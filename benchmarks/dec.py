"""python -m benchmarks.dec DATA_ROOT: DEC's time to a given accuracy, against ClustPy's.

Ours is `dec_mnist`. ClustPy's has its own defaults, but for its epochs, which double until it is as
accurate as ours or has taken `PATIENCE` times as long. Both are scored on the validation images.
"""

import sys
import time

import numpy as np
import torch
from numpy.typing import NDArray

from clustering.assignment import contingency
from datamodules.images import Split
from experiment.cli import Command
from experiment.process import prepare_process
from experiment.runner import run_method
from experiment.settings import RunSettings

FIRST_EPOCHS, PATIENCE = (4, 6), 4  # of pretraining and of clustering, in its own proportion


def matched_accuracy(clusters: NDArray[np.int64], split: Split) -> float:
    from scipy.optimize import linear_sum_assignment

    table = contingency(torch.tensor(clusters).long(), torch.tensor(split.labels), 10, 10).numpy()
    return float(table[linear_sum_assignment(table, maximize=True)].sum() / len(split))


def rows(split: Split) -> NDArray[np.float32]:
    return (split.images.reshape(len(split), -1) / 255).astype(np.float32)


def main(root: str) -> None:
    from clustpy.deep import DEC

    prepare_process()
    command = Command(["--config=dec_mnist", f"--data.root={root}"])
    train, val, _ = command.datamodule.splits
    trainer = {**command.settings.trainer, "limit_val_batches": 0, "enable_progress_bar": False}
    started = time.perf_counter()
    result = run_method(command.model, command.datamodule, RunSettings(trainer=trainer))
    assert result is not None
    our_time = time.perf_counter() - started
    ours = matched_accuracy(
        result.clusterer.predict(result.method.embed_all(val.images)).numpy(), val
    )
    print(f"ours: {ours:.4f} in {our_time:.0f} s", flush=True)

    (pretraining, clustering), theirs, seconds = FIRST_EPOCHS, 0.0, 0.0
    while theirs < ours and seconds < PATIENCE * our_time:
        started = time.perf_counter()
        peer = DEC(10, pretrain_epochs=pretraining, clustering_epochs=clustering, random_state=0)
        theirs = matched_accuracy(peer.fit(rows(train)).predict(rows(val)), val)
        seconds = time.perf_counter() - started
        print(
            f"ClustPy, {pretraining} + {clustering} epochs: {theirs:.4f} in {seconds:.0f} s, "
            f"{seconds / our_time:.1f}x",
            flush=True,
        )
        pretraining, clustering = 2 * pretraining, 2 * clustering


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "data")
